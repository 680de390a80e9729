"""C-STORE and C-ECHO, straight from and to their bytes (PS3.7 9.3, PS3.8 9.3.5 and E)."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from pydicom.uid import ImplicitVRLittleEndian, MediaStorageDirectoryStorage

from lobewise.errors import DeclinedError
from lobewise.volume.elements import walk
from lobewise.volume.values import Values, tags_of
from lobewise_services.intake.refusals import RefusedError
from lobewise_services.intake.spool import SpooledFile
from lobewise_services.intake.transfer import Transfer

C_STORE, C_ECHO, RESPONSE = 0x0001, 0x0030, 0x8000
NO_DATA_SET = 0x0101
HIGH_PRIORITY = 0x0001
SUCCESS = 0x0000
IS_COMMAND, IS_LAST = 0b01, 0b10
P_DATA = 0x04
MAX_COMMAND_BYTES = 4096
COMMAND_TAGS = tags_of(
    "AffectedSOPClassUID CommandField MessageID Priority CommandDataSetType AffectedSOPInstanceUID"
)
# A disc's index belongs to no study. Refusing it would stop a sender who pushes the whole disc.
DICOMDIR = MediaStorageDirectoryStorage.encode()
PREAMBLE = bytes(128) + b"DICM"


class ProtocolError(Exception):
    """The peer broke the protocol, so the association is aborted."""


@dataclass(frozen=True)
class Request:
    sop_class: bytes
    field: int
    message_id: int
    priority: int
    has_data_set: bool
    sop_instance: bytes


def read_request(command: bytes) -> Request:
    try:
        values = Values(walk(command, COMMAND_TAGS, ImplicitVRLittleEndian).elements)
    except DeclinedError as error:
        raise ProtocolError("an unreadable command") from error
    return Request(
        sop_class=values.raw("AffectedSOPClassUID"),
        field=values.binary("CommandField") or 0,
        message_id=(values.binary("MessageID") or 0) & 0xFFFF,
        priority=values.binary("Priority") or 0,
        has_data_set=values.binary("CommandDataSetType") != NO_DATA_SET,
        sop_instance=values.raw("AffectedSOPInstanceUID"),
    )


def even(value: bytes, padding: bytes = b"\0") -> bytes:
    return value + padding * (len(value) % 2)


def response(request: Request, status: int, comment: str = "") -> bytes:
    def element(number: int, value: bytes) -> bytes:
        return struct.pack("<HHI", 0, number, len(value)) + value if value else b""

    body = (
        element(0x0002, even(request.sop_class))
        + element(0x0100, struct.pack("<H", request.field | RESPONSE))
        + element(0x0120, struct.pack("<H", request.message_id))
        + element(0x0800, struct.pack("<H", NO_DATA_SET))
        + element(0x0900, struct.pack("<H", status))
        + element(0x0902, even(comment.encode("ascii", "replace")[:64], b" "))
        + element(0x1000, even(request.sop_instance))
    )
    return element(0x0000, struct.pack("<I", len(body))) + body


def file_start(request: Request, transfer_syntax: str, implementation_uid: str) -> bytes:
    """The preamble and file meta (PS3.10 7.1). pydicom takes longer over them than the flush."""
    uids = {
        0x0002: request.sop_class,
        0x0003: request.sop_instance,
        0x0010: transfer_syntax.encode(),
        0x0012: implementation_uid.encode(),
    }
    meta = struct.pack("<HH2s2xI2B", 2, 0x0001, b"OB", 2, 0, 1) + b"".join(
        struct.pack("<HH2sH", 2, number, b"UI", len(even(uid))) + even(uid)
        for number, uid in uids.items()
    )
    return PREAMBLE + struct.pack("<HH2sHI", 2, 0x0000, b"UL", 4, len(meta)) + meta


class StorageScp:
    """The Storage and Verification SCP of one association: fragments in, responses out."""

    def __init__(
        self,
        transfer: Transfer,
        syntaxes: Mapping[int, str],
        implementation_uid: str,
        peer_max_pdu: int | None,
    ) -> None:
        self.transfer = transfer
        self.syntaxes = syntaxes
        self.implementation_uid = implementation_uid
        self.fragment_bytes = max((peer_max_pdu or MAX_COMMAND_BYTES) - 6, 2)
        self._command = b""
        self._store: tuple[int, Request, SpooledFile] | None = None
        self._refused: RefusedError | None = None

    def take(self, context: int, control: int, fragment: bytes) -> bytes:
        """Take one fragment, and return the PDUs to send: none until a request is whole."""
        if context not in self.syntaxes:
            raise ProtocolError("a presentation context that was not accepted")
        take = self._take_command if control & IS_COMMAND else self._take_data
        reply = take(context, fragment, bool(control & IS_LAST))
        return self._frame(context, reply)

    def close(self, finished: bool) -> None:
        if self._store:
            self._store[2].discard()
        self.transfer.close(finished)

    def _take_command(self, context: int, fragment: bytes, last: bool) -> bytes:
        self._command += fragment
        if self._store or len(self._command) > MAX_COMMAND_BYTES:
            raise ProtocolError("a command out of place, or too long")
        if not last:
            return b""
        request, self._command = read_request(self._command), b""
        if request.field == C_ECHO and not request.has_data_set:
            return response(request, SUCCESS)
        if request.field != C_STORE or not request.has_data_set:
            raise ProtocolError("a request other than C-ECHO or C-STORE")
        file = self.transfer.spool()
        file.write(file_start(request, self.syntaxes[context], self.implementation_uid))
        self._store, self._refused = (context, request, file), None
        return b""

    def _take_data(self, context: int, fragment: bytes, last: bool) -> bytes:
        if self._store is None or self._store[0] != context:
            raise ProtocolError("data without its command")
        _, request, file = self._store
        # DICOM allows no answer before the last fragment, so after a refusal the rest is dropped.
        if self._refused is None:
            try:
                file.write(fragment)
            except RefusedError as refused:
                self._refused = refused
        if not last:
            return b""
        self._store = None
        with file:
            try:
                if self._refused is None:
                    if request.sop_class.rstrip(b"\0") != DICOMDIR:
                        self.transfer.keep(file, urgent=request.priority == HIGH_PRIORITY)
                    return response(request, SUCCESS)
            except RefusedError as refused:
                self._refused = refused
        return response(request, self._refused.status, str(self._refused))

    def _frame(self, context: int, command: bytes) -> bytes:
        pdus = b""
        while command:
            fragment, command = command[: self.fragment_bytes], command[self.fragment_bytes :]
            control = IS_COMMAND | (0 if command else IS_LAST)
            size = len(fragment)
            pdus += struct.pack(">BxIIBB", P_DATA, size + 6, size + 2, context, control) + fragment
        return pdus
