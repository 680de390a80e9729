"""The columns of a table that name scans and masks, by paths relative to it."""

import re
from collections.abc import Iterable
from pathlib import Path

from lobewise.fitting.numbers import is_missing
from lobewise.fitting.sheet import Sheet, text
from lobewise.report.signs import canonical

_MASK_HEADING = re.compile(r"mask|seg|roi|lesion")
_SCAN_HEADING = re.compile(r"scan|path|image|folder|file|dicom|series|nifti|volume|(^|_)(ct|dir)")
_FILE_NAME = re.compile(r"\.[a-z]\w*$", re.IGNORECASE)


def read_paths(sheet: Sheet, index: int, folder: Path) -> list[Path | None]:
    cells = sheet.column(index)
    return [None if is_missing(c) else folder / text(c).replace("\\", "/") for c in cells]


def scan_columns(sheet: Sheet, among: Iterable[int]) -> list[int]:
    """The columns whose headings could stand over scans."""
    headings = {index: canonical(sheet.header[index]) for index in among}
    return [
        i for i, h in headings.items() if _SCAN_HEADING.search(h) and not _MASK_HEADING.search(h)
    ]


def first_with_files(sheet: Sheet, columns: Iterable[int], folder: Path) -> int | None:
    return next((i for i in columns if any(map(exists, read_paths(sheet, i, folder)))), None)


def mask_column(sheet: Sheet, among: Iterable[int], folder: Path) -> int | None:
    """Its files may be missing, which is then an error, or have no ending, as DICOM often has."""
    for index in among:
        if _MASK_HEADING.search(canonical(sheet.header[index])) and any(
            path and (_FILE_NAME.search(path.name) or (exists(path) and path.is_file()))
            for path in read_paths(sheet, index, folder)
        ):
            return index
    return None


def exists(path: Path | None) -> bool:
    try:
        return path is not None and path.exists()
    except (OSError, ValueError):  # Free text can be too long for a file name.
        return False
