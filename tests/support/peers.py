"""The other end: DICOM senders, a small PACS, a webhook receiver and certificates."""

import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path

from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.association import Association

from lobewise_services.delivery.transports import reserve_responses
from tests.support.environment import free_port, program


def storescu_command(port: int, folder: Path, *options: str) -> list[str]:
    address = ["127.0.0.1", str(port)]
    return [program("storescu"), "-aec", "LOBEWISE", "+sd", *options, *address, str(folder)]


def to_bytes(dataset: Dataset) -> bytes:
    buffer = BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def associate(port: int, datasets: Iterable[Dataset], ae_title="PACS", **options) -> Association:
    """An association that proposes each dataset's own class and transfer syntax."""
    entity = AE(ae_title)
    for context in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in datasets}:
        entity.add_requested_context(*context)
    association = entity.associate("127.0.0.1", port, ae_title="LOBEWISE", **options)
    reserve_responses(association)
    return association


def send(port: int, datasets: list[Dataset], **options) -> list[int | None]:
    """The status of each C-STORE on one association; None where there was no answer."""
    association = associate(port, datasets, **options)
    try:
        return [
            association.send_c_store(each).get("Status") if association.is_established else None
            for each in datasets
        ]
    finally:
        association.release()


class Pacs:
    """Keeps what it is sent, and answers with `status`. It can be stopped and started."""

    def __init__(self, contexts=AllStoragePresentationContexts, ssl_context=None) -> None:
        self.port, self.status, self.received = free_port(), 0, []
        self.options = {"contexts": contexts, "ssl_context": ssl_context}
        self.entity = AE("PACS")

    def destination(self, name="pacs", site="*", **options) -> dict:
        address = {"ae_title": "PACS", "host": "127.0.0.1", "port": self.port}
        return {"kind": "dicom", "name": name, "site": site, **address, **options}

    def keep(self, event) -> int:
        if self.status == 0:
            self.received.append(event.dataset)
        return self.status

    def modalities(self, study_uid: str) -> list[str]:
        return [each.Modality for each in self.received if each.StudyInstanceUID == study_uid]

    def start(self) -> None:
        handlers = [(evt.EVT_C_STORE, self.keep)]
        address = ("127.0.0.1", self.port)
        self.entity.start_server(address, block=False, evt_handlers=handlers, **self.options)

    def stop(self) -> None:
        self.entity.shutdown()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_) -> None:
        self.stop()


@contextmanager
def http_receiver() -> Iterator[ThreadingHTTPServer]:
    """At `.url`. It adds (headers, body) to `.requests`, and replies with `.answer`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.requests.append((self.headers, body))
            status, reply = server.answer(body) if callable(server.answer) else server.answer
            self.send_response(status)
            self.send_header("Content-Length", str(len(reply)))
            self.send_header("Location", f"{server.url}/elsewhere")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.requests, server.answer = [], (200, b"")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def make_certificate(folder: Path, name: str) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [program("openssl"), *options.split(), *subject, "-out", certificate, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return certificate, key
