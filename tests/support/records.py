"""Record systems that receive results, built on other libraries than those that write them."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import hl7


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
