"""Run the gateway until it is told to stop."""

import socket
import ssl

import uvicorn

from lobewise.errors import DeclinedError
from lobewise_gateway.app import create_app
from lobewise_gateway.waiting import WaitingRoom
from lobewise_services.access.bootstrap import token_file
from lobewise_services.settings import Settings

GRACE_S = 5
MAX_HEAD_BYTES = 64 * 1024


class Server(uvicorn.Server):
    def __init__(self, settings: Settings) -> None:
        app = create_app(settings)
        self._waiting: WaitingRoom = app.state.context.waiting
        config = uvicorn.Config(
            app,
            ssl_certfile=settings.http_tls_cert_file,
            ssl_keyfile=settings.http_tls_key_file,
            forwarded_allow_ips=settings.trusted_proxies,
            log_config=None,
            access_log=False,  # It would hold paths and query strings.
            server_header=False,
            ws="none",
            http="h11",  # httptools is a little faster, but would buffer an endless header.
            h11_max_incomplete_event_size=MAX_HEAD_BYTES,
            timeout_keep_alive=75,  # Longer than proxies' usual 60 s, so that they close first.
            timeout_graceful_shutdown=GRACE_S,
        )
        try:
            config.load()
        except (ssl.SSLError, PermissionError) as error:
            raise DeclinedError(f"the HTTPS certificate or key cannot be used: {error}") from None
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._waiting.close()
        await super().shutdown(sockets)


def listen(settings: Settings) -> socket.socket:
    address = (settings.http_host, settings.http_port)
    family = socket.AF_INET6 if ":" in settings.http_host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise DeclinedError(f"HTTP cannot listen on {address}: {error.strerror}") from None
    # Connections inherit this. Without it, a body waits 40 ms for the headers' acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(settings: Settings) -> None:
    server = Server(settings)
    with listen(settings) as listener:
        if settings.api_token is None:
            print(f"The API token is in {token_file(settings)}", flush=True)
        server.run([listener])
