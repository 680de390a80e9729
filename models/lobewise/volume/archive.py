"""A zip of DICOM files, unpacked for as long as it is read."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from lobewise.errors import DeclinedError
from lobewise.volume.limits import MAX_EXPANSION, MAX_ZIP_BYTES, MAX_ZIP_FILES, SMALL_BYTES


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


@contextmanager
def unpacked(path: Path) -> Iterator[list[Path]]:
    """The archive's files, under numbers: no name in it ever reaches a path."""
    with TemporaryDirectory(prefix="lobewise-") as folder:
        try:
            files = _unpack(path, Path(folder))
        except DeclinedError:
            raise
        except OSError as error:
            raise DeclinedError(f"The zip cannot be unpacked: {error.strerror}.") from error
        except (BadZipFile, EOFError, zlib.error, LZMAError, ValueError) as error:
            raise DeclinedError("The zip is truncated or corrupt.") from error
        except RuntimeError as error:
            raise DeclinedError(
                "The zip has a password or an unusual compression. Unpack it, and give the folder."
            ) from error
        yield files


def _unpack(path: Path, folder: Path) -> list[Path]:
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > MAX_ZIP_FILES:
            raise DeclinedError(f"The zip holds more files than the limit of {MAX_ZIP_FILES:,}.")
        size = sum(member.file_size for member in members)  # zipfile reads no more than this.
        if size > min(MAX_ZIP_BYTES, max(SMALL_BYTES, MAX_EXPANSION * path.stat().st_size)):
            raise DeclinedError(
                f"The zip unpacks to {size >> 20:,} MiB; the limit is {MAX_ZIP_BYTES >> 30} GiB,"
                f" and {MAX_EXPANSION} times its own size."
            )
        files = [folder / f"{number:06}" for number in range(len(members))]
        for member, file in zip(members, files, strict=True):
            with archive.open(member) as packed, file.open("wb") as target:
                shutil.copyfileobj(packed, target)
    return files
