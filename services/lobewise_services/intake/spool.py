"""One DICOM file on its way in."""

import errno
import fcntl
import mmap
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from lobewise.volume.elements import Buffer, map_file
from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.store.database import MEGABYTE, Store

BUFFER_BYTES = 4 * MEGABYTE


def new_buffer() -> mmap.mmap:
    """Reused from one file to the next, since fresh memory costs more than the copy into it."""
    return mmap.mmap(-1, BUFFER_BYTES, mmap.MAP_PRIVATE)


def _write_direct(file: int, buffer: mmap.mmap, size: int) -> None:
    """Write a whole file past the page cache, whose upkeep is costly with many senders."""
    with suppress(OSError, AttributeError):  # Not every system or file system has this mode.
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
    pages = memoryview(buffer)[: size + -size % mmap.PAGESIZE]  # It takes whole pages only.
    if os.write(file, pages) < size:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    os.ftruncate(file, size)


class SpooledFile:
    """A Part 10 file in the spool. An ordinary slice fits the buffer and takes a single write."""

    def __init__(
        self,
        store: Store,
        path: Path,
        buffer: mmap.mmap,
        on_refusal: Callable[[RefusedError], None],
    ) -> None:
        self.store, self.path = store, path
        self.size = 0
        self._buffer, self._on_refusal = buffer, on_refusal
        self._file: BinaryIO | None = None
        buffer.seek(0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def write(self, chunk: bytes) -> None:
        limit_mb = self.store.settings.max_instance_mb
        self.size += len(chunk)
        if self.size > limit_mb * MEGABYTE:
            raise self._refuse(Refusal.TOO_LARGE, f"the instance is larger than {limit_mb} MB")
        if self._buffer.tell() + len(chunk) <= BUFFER_BYTES:
            self._buffer.write(chunk)
        else:
            self._spill(chunk)

    def finish(self) -> Buffer:
        """Flush the file to disk, and return its content."""
        self._spill(b"", last=True)
        if self.size <= BUFFER_BYTES:
            return memoryview(self._buffer)[: self.size]
        return map_file(self.path)

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):  # Closing flushes, which a full disk refuses again.
                self._file.close()
            self.path.unlink(missing_ok=True)

    def _spill(self, chunk: bytes, last: bool = False) -> None:
        try:
            if self.store.free_bytes() < self.store.settings.min_free_disk_mb * MEGABYTE:
                raise self._refuse(Refusal.DISK_FULL, "the disk is nearly full")
            self._file = self._file or self.path.open("xb", buffering=4096)
            if last and self.size <= BUFFER_BYTES:
                _write_direct(self._file.fileno(), self._buffer, self.size)
            else:
                self._file.writelines([memoryview(self._buffer)[: self._buffer.tell()], chunk])
            self._buffer.seek(0)
            if last:
                self._file.flush()
                os.fsync(self._file.fileno())
        except OSError as error:
            raise self._refuse(Refusal.DISK_FULL, f"cannot write: {error.strerror}") from error

    def _refuse(self, refusal: Refusal, message: str) -> RefusedError:
        refused = RefusedError(refusal, message)
        self._on_refusal(refused)
        return refused
