"""Where things lie in the data folder, and how they get there durably.

studies/ab/abcd.../images/DIGEST.dcm            as received, named by a digest of its UID
                  /replaced/                     files that a sender has mended since
                  /aside/                        other content under a known UID, which is not used
                  /held/ID/                      another patient's images, until they are settled
                  /corrections/                  readers' masks
                  /analyses/NAME/                masks, features, SEG; `view/` for the browser
                  /versions/N/                   the SR and the PDF of one report version
spool/                                           files still being written
layout-version                                   the version of this layout
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path

from lobewise.errors import DeclinedError

LAYOUT_VERSION = "1"


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @property
    def images(self) -> Path:
        return self.path / "images"

    @property
    def replaced(self) -> Path:
        return self.path / "replaced"

    @property
    def aside(self) -> Path:
        return self.path / "aside"

    @property
    def all_held(self) -> Path:
        return self.path / "held"

    def held(self, details_id: int) -> Path:
        return self.all_held / str(details_id)

    @property
    def corrections(self) -> Path:
        return self.path / "corrections"

    @property
    def analyses(self) -> Path:
        return self.path / "analyses"

    def analysis(self, name: str) -> Path:
        return self.analyses / name

    def masks(self, analysis: str) -> Path:
        return self.analysis(analysis) / "masks.npz"

    def corrected(self, analysis: str) -> Path:
        """The masks as a reader left them, if one did. Release 0.1.0 kept the lesions alone."""
        released = self.analysis(analysis) / "corrected.nii.gz"
        return released if released.exists() else self.analysis(analysis) / "corrected.npz"

    def view(self, analysis: str) -> Path:
        return self.analysis(analysis) / "view"

    def views(self) -> list[Path]:
        return list(self.analyses.glob("*/view"))

    def version(self, number: int) -> Path:
        return self.path / "versions" / str(number)


def check_layout(root: Path) -> None:
    """Mark a new data folder with its layout's version, and refuse one that has another."""
    marker = root / "layout-version"
    with locked(marker):  # This creates it, empty.
        if not (found := marker.read_text().strip()):
            marker.write_text(f"{LAYOUT_VERSION}\n")
            flush(marker)
        elif found != LAYOUT_VERSION:
            raise DeclinedError(
                f"the data folder {root} belongs to a later release: layout {found}"
            )


def name_for(uid: str) -> str:
    """A file name that holds nothing of what a sender wrote."""
    return sha256(uid.encode()).hexdigest()[:32]


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def flush(path: Path) -> None:
    """Force a file's bytes, or a folder's names, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(path: Path) -> None:
    """Create a folder and its parents so that they outlast a power cut."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        flush(path.parent)


def link_new(source: Path, target: Path) -> bool:
    """Give a flushed file a second name, durably. False if that name is taken."""
    make_folder(target.parent)
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    finally:
        flush(target.parent)
    return True


def remove_folder(path: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold a lock that the system lets go if this process dies. BlockingIOError unless `wait`."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
