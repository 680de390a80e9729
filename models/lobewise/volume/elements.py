"""Walk a DICOM file's elements, within limits.

pydicom's reader inflates, nests and allocates as far as a file asks, and takes a truncated file
for a short one. This walk bounds all of that and is several times faster, which the listener
needs. It only finds values: pydicom still decodes text and pixels, and writes everything.
"""

import mmap
import zlib
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from struct import Struct
from struct import error as StructError
from typing import Any

from pydicom import uid
from pydicom.datadict import DicomDictionary  # type: ignore[attr-defined]
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from lobewise.errors import DeclinedError
from lobewise.volume.limits import (
    MAX_ELEMENTS,
    MAX_EXPANSION,
    MAX_INFLATED_BYTES,
    MAX_NESTING,
    SMALL_BYTES,
)

PIXEL_DATA = 0x7FE00010
_TRANSFER_SYNTAX = 0x00020010
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_UNDEFINED = 0xFFFFFFFF
_FILE_META, _ALL_TAGS = range(0x00020000, 0x00030000), range(1 << 32)
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_SEQUENCES = frozenset(tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ")
_TRUNCATED = "The DICOM file is truncated or corrupt."

# By tag: a memoryview of the value, or a list of Elements for a sequence.
Elements = dict[int, Any]
Buffer = bytes | bytearray | memoryview | mmap.mmap


class NotDicomError(DeclinedError):
    """The file is something else, as opposed to a broken DICOM file."""


@dataclass(frozen=True)
class DicomFile:
    transfer_syntax_uid: str
    elements: Elements


def map_file(path: Path) -> Buffer:
    """A file's bytes. A large file is mapped, so that only what is used gets loaded."""
    try:
        if path.stat().st_size < 4 << 20:
            return path.read_bytes()
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DeclinedError(f"A file cannot be opened: {error.strerror}.") from error


def walk(
    data: Buffer,
    tags: Container[int],
    transfer_syntax_uid: str | None = None,
    last_tag: int = _ALL_TAGS[-1],
) -> DicomFile:
    """Check a file's structure as far as `last_tag`, and pick out `tags` at any depth.

    With a transfer syntax, `data` is a bare data set, as C-STORE carries it.
    """
    view = memoryview(data)
    try:
        if transfer_syntax_uid is None:
            view, transfer_syntax_uid = _skip_file_meta(view)
        if transfer_syntax_uid == uid.DeflatedExplicitVRLittleEndian:
            view = _inflate(view)
        walker = _Walker(view, tags, transfer_syntax_uid == uid.ExplicitVRBigEndian)
        # Some writers mislabel the encoding, so the first element decides.
        elements, _ = walker.data_set(0, len(view), _has_vr(view), 0, range(last_tag + 1))
    except (StructError, zlib.error) as error:
        raise DeclinedError(_TRUNCATED) from error
    return DicomFile(transfer_syntax_uid, elements)


def _has_vr(view: memoryview) -> bool:
    vr = bytes(view[4:6])
    return vr.isalpha() and vr.isupper()


def _skip_file_meta(view: memoryview) -> tuple[memoryview, str]:
    if bytes(view[128:132]) == b"DICM":
        view = view[132:]
    elif len(view) < 132 or bytes(view[:2]) not in (b"\x02\x00", b"\x08\x00"):
        raise NotDicomError("The file is not DICOM.")
    walker = _Walker(view, {_TRANSFER_SYNTAX}, big_endian=False)
    meta, end = walker.data_set(0, len(view), True, 0, _FILE_META)
    view = view[end:]
    if len(view) < 8:
        raise DeclinedError(_TRUNCATED)
    if isinstance(stated := meta.get(_TRANSFER_SYNTAX), memoryview):
        return view, str(stated[:64], "latin-1").strip("\0 ")
    return view, uid.ExplicitVRLittleEndian if _has_vr(view) else uid.ImplicitVRLittleEndian


def _inflate(view: memoryview) -> memoryview:
    # A first pass only measures, so that a bomb is refused without being held.
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    limit = min(max(SMALL_BYTES, MAX_EXPANSION * len(view)), MAX_INFLATED_BYTES)
    for start in range(0, len(view), 1 << 14):
        size += len(inflater.decompress(view[start : start + (1 << 14)]))
        if size > limit:
            raise DeclinedError(f"The deflated file expands past the limit of {limit >> 20} MiB.")
        if inflater.eof:
            break
    return memoryview(zlib.decompress(view, -zlib.MAX_WBITS, size))


class _Walker:
    """PS3.5 chapter 7. Each method returns what it found and the offset after it."""

    def __init__(self, view: memoryview, tags: Container[int], big_endian: bool) -> None:
        order = ">" if big_endian else "<"
        self.view, self.tags, self.budget = view, tags, MAX_ELEMENTS
        self.explicit_head = Struct(order + "HH2sH").unpack_from
        self.implicit_head = Struct(order + "HHL").unpack_from
        self.long_length = Struct(order + "L").unpack_from

    def data_set(
        self, at: int, end: int, explicit: bool, depth: int, within: range = _ALL_TAGS
    ) -> tuple[Elements, int]:
        view, tags = self.view, self.tags
        found: Elements = {}
        while at + 8 <= end:
            high, low, vr, length = self.explicit_head(view, at)
            tag = high << 16 | low
            if tag not in within:
                break
            if tag == _ITEM_END:
                return found, at + 8
            if not explicit or not b"AA" <= vr <= b"ZZ":
                vr, (length,) = None, self.long_length(view, at + 4)
            elif vr in _LONG_VRS:
                (length,) = self.long_length(view, at + 8)
                at += 4
            at += 8
            self.budget -= 1
            if self.budget < 0:
                raise _too_many_elements()
            if length != _UNDEFINED and at + length > end:
                raise DeclinedError(_TRUNCATED)
            if length == _UNDEFINED and (tag == PIXEL_DATA or vr in (b"OB", b"OW")):
                stop = self.fragments(at)
                if tag in tags:
                    found[tag] = view[at : stop - 8]
                at = stop
            elif length == _UNDEFINED or vr == b"SQ" or tag in _SEQUENCES:
                stop = end if length == _UNDEFINED else at + length
                # PS3.5 6.2.2: a sequence sent as UN holds implicit VR.
                items, at = self.sequence(at, stop, explicit and vr != b"UN", depth + 1)
                if tag in tags:
                    found[tag] = items
                at = at if length == _UNDEFINED else stop
            else:
                if tag in tags:
                    found[tag] = view[at : at + length]
                at += length
            if tag == PIXEL_DATA and depth == 0:
                break  # Only padding may follow, and some writers leave rubbish there.
        return found, at

    def sequence(self, at: int, end: int, explicit: bool, depth: int) -> tuple[list[Elements], int]:
        if depth > MAX_NESTING:
            raise DeclinedError(f"The DICOM file nests deeper than the limit of {MAX_NESTING}.")
        items: list[Elements] = []
        while at < end:
            tag, length, at = self.item(at)
            if tag == _SEQUENCE_END:
                break
            stop = end if length == _UNDEFINED else min(at + length, end)
            # Some writers keep explicit VR inside UN.
            item, at = self.data_set(at, stop, explicit or _has_vr(self.view[at:]), depth)
            items.append(item)
            at = at if length == _UNDEFINED else stop
        return items, at

    def fragments(self, at: int) -> int:
        while True:
            tag, length, at = self.item(at)
            if tag == _SEQUENCE_END:
                return at
            at += length

    def item(self, at: int) -> tuple[int, int, int]:
        high, low, length = self.implicit_head(self.view, at)
        if (tag := high << 16 | low) not in (_ITEM, _SEQUENCE_END):
            raise DeclinedError(_TRUNCATED)
        self.budget -= 1
        if self.budget < 0:
            raise _too_many_elements()
        return tag, length, at + 8


def _too_many_elements() -> DeclinedError:
    return DeclinedError(f"The DICOM file has more elements than the limit of {MAX_ELEMENTS:,}.")
