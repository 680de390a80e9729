"""The one change made to pynetdicom: how an established association reads its data.

pynetdicom reads 4 KB at a time, passes each PDU through two threads that poll with sleeps, and
holds a whole instance in memory. Here it still negotiates, releases, aborts and runs the state
machine, but P-DATA is read in large blocks and answered on the reading thread.
"""

import logging
import socket
import struct
from collections.abc import Callable

from pynetdicom.association import Association
from pynetdicom.dul import DULServiceProvider

from lobewise_services.intake.messages import IS_LAST, P_DATA, ProtocolError, StorageScp

log = logging.getLogger("lobewise.intake")

MAX_PDU_BYTES = 2**20
READ_BUFFER_BYTES = 2**18
RELEASE_REQUEST = 0x05
# PS3.8 9.2
ESTABLISHED, CONNECTION_CLOSED, INVALID_PDU = "Sta6", "Evt17", "Evt19"


class StoringProvider(DULServiceProvider):
    def __init__(
        self,
        association: Association,
        connection: socket.socket,
        begin: Callable[[Association], StorageScp],
    ) -> None:
        """Take the place of the association's own provider, which has not started yet."""
        super().__init__(association)
        stock = association.dul
        self.socket, self.event_queue = stock.socket, stock.event_queue
        self.artim_timer, self._idle_timer = stock.artim_timer, stock._idle_timer
        self._connection = connection
        self._reader = connection.makefile("rb", READ_BUFFER_BYTES)
        self._begin = begin

    def run_reactor(self) -> None:
        with self._connection, self._reader:
            super().run_reactor()

    def _read_pdu_data(self) -> None:
        try:
            header = self._read(6)
            if header[0] == P_DATA and self.state_machine.current_state == ESTABLISHED:
                header = self._serve_requests(header)
            self._queue_pdu(header)
        except (OSError, EOFError):
            self.event_queue.put(CONNECTION_CLOSED)
        except ProtocolError as error:
            log.warning("association aborted", extra={"why": str(error)})
            self.event_queue.put(INVALID_PDU)

    def _serve_requests(self, header: bytes) -> bytes:
        """Serve requests until some other kind of PDU comes, and return its header."""
        scp = self._begin(self.assoc)
        # The association's thread has nothing to do meanwhile, and its polling would cost the GIL.
        self.assoc._reactor_checkpoint.clear()
        try:
            while header[0] == P_DATA:
                self._read_values(int.from_bytes(header[2:]), scp)
                header = self._read(6)
        except (OSError, EOFError):
            log.warning("connection lost", extra={"sender": scp.transfer.sender.name})
            raise
        finally:
            scp.close(finished=header[0] == RELEASE_REQUEST)
            self._idle_timer.restart()
            self.assoc._reactor_checkpoint.set()
        return header

    def _read_values(self, length: int, scp: StorageScp) -> None:
        while length:
            size, context, control = struct.unpack(">IBB", self._read(6))
            if not 2 <= size <= length - 4:
                raise ProtocolError("a value that does not fit its PDU")
            length -= size + 4
            size -= 2
            # Some senders ignore the negotiated PDU size. Taking it in pieces bounds the memory.
            while size > MAX_PDU_BYTES:
                scp.take(context, control & ~IS_LAST, self._read(MAX_PDU_BYTES))
                size -= MAX_PDU_BYTES
            if reply := scp.take(context, control, self._read(size)):
                self._connection.sendall(reply)
                # A sender with Nagle's algorithm on stalls 40 ms on each acknowledgement delayed.
                if hasattr(socket, "TCP_QUICKACK"):
                    self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _queue_pdu(self, header: bytes) -> None:
        length = int.from_bytes(header[2:])
        if not 1 <= header[0] <= 7 or length > MAX_PDU_BYTES:
            raise ProtocolError("something that is not a DICOM PDU")
        encoded = bytearray(header + self._read(length))
        try:
            pdu, event = self._decode_pdu(encoded)
        except Exception as error:  # pynetdicom has no one error for damage.
            raise ProtocolError("an unreadable PDU") from error
        self._recv_pdu.put(pdu)
        self.event_queue.put(event)

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise EOFError
        return data
