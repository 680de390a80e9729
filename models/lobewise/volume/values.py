"""Typed, tolerant access to walked DICOM elements."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from pydicom.charset import decode_bytes, python_encoding
from pydicom.datadict import keyword_dict
from pydicom.uid import ExplicitVRBigEndian
from pydicom.valuerep import TEXT_VR_DELIMS

from lobewise.volume.elements import DicomFile, Elements

_LONGEST_VALUE = 1024  # bytes; a name in three scripts needs about 600


def tags_of(keywords: str) -> frozenset[int]:
    """The tags of keywords separated by white space, and the character set's."""
    return frozenset(keyword_dict[word] for word in ["SpecificCharacterSet", *keywords.split()])


@dataclass(frozen=True)
class Values:
    """A data set, read by keyword. An absent or malformed value reads as empty."""

    elements: Elements
    encodings: tuple[str, ...] = ("latin_1",)
    big_endian: bool = False

    @classmethod
    def from_file(cls, file: DicomFile) -> Self:
        terms = cls(file.elements).text("SpecificCharacterSet").upper().split("\\")
        encodings = tuple(python_encoding.get(term.strip(), "latin_1") for term in terms)
        return cls(file.elements, encodings, file.transfer_syntax_uid == ExplicitVRBigEndian)

    def raw(self, keyword: str) -> bytes:
        value = self.elements.get(keyword_dict[keyword])
        return bytes(value[:_LONGEST_VALUE]) if isinstance(value, memoryview) else b""

    def text(self, keyword: str) -> str:
        raw = self.raw(keyword)
        if b"\x1b" in raw:
            text = decode_bytes(raw, self.encodings, TEXT_VR_DELIMS | {ord("^"), ord("=")})
        else:
            text = raw.decode("ascii" if raw.isascii() else self.encodings[0], "replace")
        return text.replace("\0", "").strip()

    def numbers(self, keyword: str, count: int) -> tuple[float, ...] | None:
        """Exactly `count` decimal strings."""
        try:
            numbers = tuple(map(float, self.raw(keyword).rstrip(b"\0").split(b"\\")))
        except ValueError:
            return None
        sane = all(math.isfinite(number) and abs(number) < 2**31 for number in numbers)
        return numbers if sane and len(numbers) == count else None

    def number(self, keyword: str) -> float | None:
        return numbers[0] if (numbers := self.numbers(keyword, 1)) else None

    def integer(self, keyword: str) -> int | None:
        """An integer string."""
        return None if (number := self.number(keyword)) is None else int(number)

    def binary(self, keyword: str, signed: bool = False) -> int | None:
        """A binary integer: US, SS or UL."""
        raw = self.raw(keyword)
        if len(raw) not in (2, 4):
            return None
        return int.from_bytes(raw, "big" if self.big_endian else "little", signed=signed)

    def count(self, keyword: str) -> int:
        """The number of items in a sequence."""
        return len(self._items(keyword))

    def items(self, keyword: str) -> Iterator["Values"]:
        return map(self._nested, self._items(keyword))

    def first(self, keyword: str) -> "Values":
        return next(self.items(keyword), self._nested({}))

    def frames(self) -> list["Values"]:
        """Each frame's attributes, as one flat data set: its own over the shared and the top ones.

        An image without functional groups is its own single frame.
        """
        shared = self.elements | self.first("SharedFunctionalGroupsSequence")._flattened()
        per_frame = self.items("PerFrameFunctionalGroupsSequence")
        return [self._nested(shared | frame._flattened()) for frame in per_frame] or [self]

    def _items(self, keyword: str) -> list[Elements]:
        items = self.elements.get(keyword_dict[keyword])
        return items if isinstance(items, list) else []

    def _flattened(self) -> Elements:
        groups = (group for group in self.elements.values() if isinstance(group, list) and group)
        return {tag: value for group in groups for tag, value in group[0].items()}

    def _nested(self, elements: Elements) -> "Values":
        return Values(elements, self.encodings, self.big_endian)
