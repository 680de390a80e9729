"""Reports for record systems, and a RIS built on another library than the one that writes."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from socketserver import BaseRequestHandler, ThreadingTCPServer

import hl7

from lobewise.report.model import Patient, Report, Study
from tests.support.dicom import phantom
from tests.support.reports import phantom_report, reviewed

PATIENT = Patient(
    id="12345",
    issuer="North",
    name="Yamada^Tarou^J^Dr^Jr=山田^太郎",
    birth_date="1950-03-04",
    sex="M",
)
STUDY = Study(accession_number="A77", performed_on="2024-01-15", performed_at="09:30:05")
AWKWARD = '<b>*x*</b> [y](z) &amp; "|~\\,$ 王'


@cache
def versions() -> list[Report]:
    """One patient's report: automatic, answered and compared, then signed."""
    about = {"patient": PATIENT, "study": STUDY, "study_instance_uid": "1.2.3"}
    first = phantom_report(phantom().volume).model_copy(update=about)
    return [first, *reviewed(first, first, "Zoë 王")]


def awkward(text: str) -> Report:
    """The signed report, with this text wherever users' text goes."""
    signed = versions()[2]
    changed = {
        "patient": Patient(id=text, issuer=text, name=text.replace("^", "")),
        "study": Study(accession_number=text),
        "impression": f"{text}\r\nMSH|\x0b\x1c\rend",
        "warnings": (f"In {text}",),
        "verification": signed.verification.model_copy(update={"name": text}),
    }
    return signed.model_copy(update=changed)


def resources(bundle: dict, kind: str) -> list[dict]:
    return [
        each["resource"] for each in bundle["entry"] if each["resource"]["resourceType"] == kind
    ]


def field(message: hl7.Message, segment: str, *place: int, number: int = 1) -> str:
    """Unescaped. `place` is the field, then its repetition, component and subcomponent."""
    return message.extract_field(segment, number, *place)


def framed(text: str) -> bytes:
    return b"\x0b" + text.encode() + b"\x1c\r"


@contextmanager
def ris(ssl_context=None) -> Iterator[ThreadingTCPServer]:
    """An MLLP listener. It adds to `.messages`, and replies with the bytes from `.answer`."""

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                if ssl_context:
                    self.request = ssl_context.wrap_socket(self.request, server_side=True)
                self.converse(self.request)

        def converse(self, peer: socket.socket) -> None:
            received = b""
            while not received.endswith(b"\x1c\r"):
                if not (more := peer.recv(1 << 16)):
                    return
                received += more
            assert received[:1] == b"\x0b"
            server.messages.append(message := hl7.parse(received[1:-2].decode()))
            if (answer := server.answer(message)) is None:
                peer.recv(1)  # Silent until the sender gives up.
            else:
                peer.sendall(answer[:9])
                peer.sendall(answer[9:])

    with ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.answer = [], lambda message: framed(str(message.create_ack()))
        address = {"host": "127.0.0.1", "port": server.server_address[1]}
        server.destination = {"kind": "hl7", "name": "ris", "site": "*", **address}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
