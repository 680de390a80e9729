"""Decode the frames of one DICOM instance.

The codecs are imagecodecs', which release the GIL and raise on corrupt input, where GDCM holds
the GIL and can abort the process.
"""

import struct
from collections.abc import Callable
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from pydicom import uid
from pydicom.encaps import generate_frames

from lobewise.errors import DeclinedError
from lobewise.volume.header import NATIVE_TRANSFER_SYNTAXES, PixelFormat

_END_OF_IMAGE = b"\xff\xd9"
# Every imagecodecs error is a RuntimeError, and it reports a mismatched `out` as a ValueError.
_CORRUPT = (RuntimeError, ValueError, IndexError, struct.error)


class CorruptPixelsError(DeclinedError):
    def __init__(
        self, message: str = "The pixel data is corrupt, or does not match its header."
    ) -> None:
        super().__init__(message)


class Frames:
    """The stored values of an instance's frames, decoded one at a time. Safe across threads."""

    def __init__(self, data: memoryview, syntax: str, pixels: PixelFormat, count: int) -> None:
        self._data, self._syntax, self._pixels = data, syntax, pixels
        if syntax in NATIVE_TRANSFER_SYNTAXES:
            return
        if syntax not in _DECODERS:
            raise DeclinedError("The pixel data is in a transfer syntax that cannot be decoded.")
        try:
            self._encoded = list(generate_frames(bytes(data), number_of_frames=count))
        except _CORRUPT as error:
            raise CorruptPixelsError from error

    def __getitem__(self, index: int) -> NDArray[Any]:
        pixels = self._pixels
        try:
            if self._syntax in NATIVE_TRANSFER_SYNTAXES:
                stored = self._native(index)
            else:
                stored = _DECODERS[self._syntax](self._encoded[index], pixels)
            stored = stored.reshape(pixels.rows, pixels.columns)
        except _CORRUPT as error:
            raise CorruptPixelsError from error
        size = max(pixels.bits_allocated // 8, 1)
        stored = stored.astype(f"{'i' if pixels.signed else 'u'}{size}", copy=False)
        # The unused high bits may hold anything, and codecs do not extend the sign into them.
        unused = 8 * size - pixels.bits_stored
        return stored << unused >> unused if unused and size > 1 else stored

    def _native(self, index: int) -> NDArray[Any]:
        area, bits = self._pixels.rows * self._pixels.columns, self._pixels.bits_allocated
        if bits == 1:  # Frames follow one another with no padding to a whole byte.
            start, skip = divmod(index * area, 8)
            packed = np.frombuffer(self._data, np.uint8, (skip + area + 7) // 8, start)
            return np.unpackbits(packed, bitorder="little")[skip : skip + area]
        order = ">" if self._syntax == uid.ExplicitVRBigEndian else "<"
        return np.frombuffer(self._data, f"{order}u{bits // 8}", area, index * area * bits // 8)


def _check_claim(data: bytes, pixels: PixelFormat, rows: int, columns: int, samples: int) -> None:
    """A code stream states its own size, which the codec would allocate unasked."""
    if (rows, columns, samples) != (pixels.rows, pixels.columns, 1):
        raise ValueError("the code stream's size is not the header's")
    if _END_OF_IMAGE not in data[-64:]:  # The codecs would fill in what is missing.
        raise ValueError("the code stream is cut short")


def _check_jpeg(data: bytes, pixels: PixelFormat) -> None:
    at = 2
    while data[at + 1] not in b"\xc0\xc1\xc3\xf7":  # the start-of-frame markers
        if at > 1 << 18:
            raise ValueError("no start of frame")
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    _check_claim(data, pixels, *struct.unpack_from(">HHB", data, at + 5))


def _jpeg(data: bytes, pixels: PixelFormat) -> NDArray[Any]:
    _check_jpeg(data, pixels)
    return imagecodecs.jpeg8_decode(data)


def _jpeg_ls(data: bytes, pixels: PixelFormat) -> NDArray[Any]:
    _check_jpeg(data, pixels)
    return imagecodecs.jpegls_decode(data)


def _jpeg_2000(data: bytes, pixels: PixelFormat) -> NDArray[Any]:
    size_segment = data.index(b"\xff\x4f\xff\x51")
    right, bottom, left, top, *tile, samples = struct.unpack_from(">6L8xH", data, size_segment + 8)
    _check_claim(data, pixels, bottom - top, right - left, samples)
    if right * bottom > 1024 * tile[0] * tile[1]:
        raise ValueError("too many tiles")
    return imagecodecs.jpeg2k_decode(data)


def _rle(data: bytes, pixels: PixelFormat) -> NDArray[Any]:
    """PS3.5 G: one PackBits segment for each byte of the value, the most significant first."""
    count, *starts = struct.unpack_from("<16L", data)
    if count != pixels.bits_allocated // 8:
        raise ValueError("wrong number of segments")
    area = pixels.rows * pixels.columns
    stored = np.zeros(area, f"u{count}")
    for start, stop in zip(starts[:count], [*starts[1:count], len(data)], strict=True):
        # The slack takes the padding that some encoders add.
        plane = imagecodecs.packbits_decode(data[start:stop], out=area + 128)
        stored = stored << 8 | np.frombuffer(plane, np.uint8, area)
    return stored


_DECODERS: dict[str, Callable[[bytes, PixelFormat], NDArray[Any]]] = {
    uid.JPEGLosslessSV1: _jpeg,
    uid.JPEGLossless: _jpeg,
    uid.JPEGExtended12Bit: _jpeg,
    uid.JPEGLSLossless: _jpeg_ls,
    uid.JPEGLSNearLossless: _jpeg_ls,
    uid.JPEG2000Lossless: _jpeg_2000,
    uid.JPEG2000: _jpeg_2000,
    uid.HTJ2KLossless: _jpeg_2000,
    uid.HTJ2KLosslessRPCL: _jpeg_2000,
    uid.HTJ2K: _jpeg_2000,
    uid.RLELossless: _rle,
}
