"""The DICOM listener: who may connect, and the server that takes their associations."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import IPv6Address, ip_address
from typing import Any

from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from lobewise.errors import DeclinedError
from lobewise_services.intake.messages import StorageScp
from lobewise_services.intake.negotiation import supported_contexts
from lobewise_services.intake.transfer import Sender, Transfer
from lobewise_services.intake.upper_layer import MAX_PDU_BYTES, StoringProvider
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.tls import server_context

log = logging.getLogger("lobewise.intake")

HANDSHAKE_TIMEOUT_S = 10
IDLE_TIMEOUT_S = 600
# PS3.8 9.3.4: rejected for good, by the service user, calling AE title not recognized.
UNKNOWN_CALLER = (1, 1, 3)


def identify_sender(settings: Settings, ae_title: str, address: str) -> Sender | None:
    """None for a caller who may not store: one that is neither listed nor on this machine."""
    peer = ip_address(address)
    if isinstance(peer, IPv6Address) and peer.ipv4_mapped:
        peer = peer.ipv4_mapped
    for caller in settings.callers:
        if caller.ae_title == ae_title and peer in caller.address:
            return Sender.from_caller(caller)
    return Sender(ae_title) if peer.is_loopback else None


class Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, *arguments: Any, store: Store, **options: Any) -> None:
        self.store = store
        # Not pynetdicom's `ssl_context`: it shakes hands on the accepting thread, where one
        # silent client would hold up every other.
        self.tls = server_context(store.settings)
        super().__init__(*arguments, **options)
        self.bind(evt.EVT_REQUESTED, self.screen)
        # These spell out every PDU for a debug log that nobody is shown.
        for event in (evt.EVT_PDU_RECV, evt.EVT_PDU_SENT):
            handlers: Any = self.get_handlers(event)
            for handler, _ in list(handlers):
                self.unbind(event, handler)

    def service_actions(self) -> None:
        """pynetdicom runs a full garbage collection here, which stalls every association."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        # Past its limit pynetdicom rejects politely, with two threads. Far past it, hang up.
        return threading.active_count() < 4 * self.ae.maximum_associations + 64

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.warning("connection failed", exc_info=True, extra={"address": client_address[0]})

    def sender(self, association: Association) -> Sender | None:
        requestor: Any = association.requestor
        ae_title = requestor.primitive.calling_ae_title.strip()
        return identify_sender(self.store.settings, ae_title, requestor.address)

    def screen(self, event: evt.Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        if self.sender(association) is None:
            who = {"ae_title": request.calling_ae_title, "address": association.requestor.address}
            log.warning("caller is not listed", extra=who)
            association.acse.send_reject(*UNKNOWN_CALLER)
            association.kill()
        else:
            proposed = request.presentation_context_definition_list
            association.acceptor.supported_contexts = supported_contexts(proposed)

    def begin(self, association: Association) -> StorageScp:
        # Checked again because pynetdicom logs an error in `screen` and carries on.
        sender = self.sender(association)
        if sender is None:
            raise ConnectionRefusedError
        accepted: list[Any] = association.accepted_contexts
        return StorageScp(
            Transfer(self.store, sender),
            {context.context_id: context.transfer_syntax[0] for context in accepted},
            str(self.ae.implementation_class_uid),
            association.requestor.maximum_length,
        )


class Handler(RequestHandler):
    server: Server
    request: Any

    def handle(self) -> None:
        # Without this, each response waits some 40 ms for the sender's delayed acknowledgement.
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.request.settimeout(HANDSHAKE_TIMEOUT_S)
        # A load balancer's probe would otherwise count as an association until it timed out.
        if not self.request.recv(1, socket.MSG_PEEK):
            self.request.close()
            return
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().handle()

    def _create_association(self) -> Association:
        association = super()._create_association()
        association.dul = StoringProvider(association, self.request, self.server.begin)
        association.bind(evt.EVT_ACCEPTED, lambda _: self.request.settimeout(IDLE_TIMEOUT_S))
        return association


@contextmanager
def listening(store: Store) -> Iterator[Server]:
    settings = store.settings
    entity = AE(settings.ae_title)
    entity.maximum_associations = settings.max_associations
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.acse_timeout = HANDSHAKE_TIMEOUT_S
    entity.network_timeout = IDLE_TIMEOUT_S
    address = (settings.dicom_host, settings.dicom_port)
    try:
        server: Any = entity.make_server(
            address,
            contexts=supported_contexts([]),
            server_class=Server,
            request_handler=Handler,
            store=store,
        )
    except OSError as error:
        raise DeclinedError(f"cannot listen on {address[0]}:{address[1]}: {error}") from None
    entity._servers.append(server)  # Its `shutdown` expects to find itself there.
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        associations = server.active_associations
        for association in associations:
            with suppress(OSError, AttributeError):  # It may have closed already.
                association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
        for association in associations:
            association.join(1)
