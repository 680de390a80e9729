"""Find the scans in a folder, however an archive has nested them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lobewise.errors import DeclinedError
from lobewise.fitting.options import Track
from lobewise.report.signs import Value, letters
from lobewise.volume.archive import is_zip
from lobewise.volume.header import read_header
from lobewise.volume.images import is_itk_file
from lobewise.volume.masks import is_dicom
from lobewise.volume.nifti import is_nifti
from lobewise.volume.reading import files_under

_VOXELS_OF_A_HEADER = (".raw", ".zraw", ".raw.gz")
_NO_ONES_ID = re.compile(r"(anon(ym\w*)?|unknown|none|null|na|patient|test|0*|x+)")


@dataclass(frozen=True)
class Entry:
    """One row of a batch. `cells` and `answers` are what the user's table says of it."""

    name: str
    scan: Path | tuple[Path, ...] | None
    mask: Path | None = None
    patient: str = ""
    cells: dict[str, object] = field(default_factory=dict)
    answers: dict[str, Value] = field(default_factory=dict)


def find_scans(root: Path, out: Path | None, track: Track) -> list[Entry]:
    """An entry for each thing in the folder, or several if it holds several scans.

    `out` is the folder of results, if it lies within.
    """
    try:
        things = [path for path in sorted(root.iterdir()) if not _is_ignored(path, out)]
    except OSError as error:
        raise DeclinedError(f"{root} cannot be read: {error.strerror}.") from error
    entries, loose = [], []
    for path in track(things, "Finding scans", len(things)):
        if path.is_dir():
            files = [file for file in files_under(path) if not _is_ignored(file, out)]
            found = _studies(files, root) or [*_image_files(files, root)]
            if len(found) == 1 and isinstance(found[0].scan, Path) and found[0].scan.is_file():
                found = [Entry(path.name, found[0].scan)]
            elif len(found) <= 1:
                found = [Entry(path.name, path)]
            entries += found
        elif is_dicom(path):
            loose.append(path)
        else:
            entries.append(Entry(path.name, path))
    studies = _studies(loose, root)
    if loose and not studies and [path.name.upper() for path in loose] != ["DICOMDIR"]:
        studies = [Entry(loose[0].name, tuple(loose))]
    if not (entries or studies):
        raise DeclinedError(f"The folder {root} is empty.")
    return entries + studies


def real_id(identifiers: dict[str, Value]) -> str:
    """The images' Patient ID, unless it is what an anonymiser gives everyone."""
    given = str(identifiers.get("patient_id") or "")
    return "" if _NO_ONES_ID.fullmatch(letters(given)) else given


def without_ending(name: str) -> str:
    return re.sub(r"\.(nii(\.gz)?|nrrd|nhdr|mh[ad]|zip)$", "", name, flags=re.IGNORECASE)


def _is_ignored(path: Path, out: Path | None) -> bool:
    name = path.name.lower()
    hidden = name.startswith(".") or name in ("__macosx", "thumbs.db", "desktop.ini")
    return (
        hidden
        or name.endswith(_VOXELS_OF_A_HEADER)
        or (out is not None and path.is_relative_to(out))
    )


def _image_files(files: list[Path], root: Path) -> Iterator[Entry]:
    for file in files:
        if is_nifti(file) or is_itk_file(file) or is_zip(file):
            yield Entry(file.relative_to(root).as_posix(), file)


def _studies(files: list[Path], root: Path) -> list[Entry]:
    """Each study with CT images, under the name of the folder that holds it."""
    by_study = defaultdict(list)
    for file in files:
        try:
            header = read_header(file)
        except DeclinedError:  # If this leaves a gap, the analysis says so.
            continue
        if header.is_ct:
            by_study[header.identity.patient_id, header.identity.study_instance_uid].append(file)
    # How many studies have a file somewhere under each folder.
    within = Counter(
        folder
        for members in by_study.values()
        for folder in {
            above for one in {file.parent for file in members} for above in (one, *one.parents)
        }
    )
    entries = []
    for (_, study_uid), members in by_study.items():
        home = Path(os.path.commonpath(members))
        name = home.relative_to(root).as_posix()
        if within[home] > 1 or home == root:
            entries.append(Entry(f"{name}/{study_uid}".removeprefix("./"), tuple(members)))
        else:
            entries.append(Entry(name, home))
    return entries
