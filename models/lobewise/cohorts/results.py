"""A batch's tables. Each scan's record is read from disk as its row is written."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lobewise.cohorts.folders import Entry, real_id
from lobewise.extras import CUSTOM_PREFIX, REGIONS_FILE
from lobewise.profiles.names import FEATURES
from lobewise.profiles.row import IDENTIFIERS, MEASUREMENTS, NOTE, STATUS
from lobewise.profiles.table import write_rows
from lobewise.radiomics.names import TEXTURE_NAMES
from lobewise.report.signs import VOCABULARY, letters
from lobewise.resumable import Measured, read_measured

RESULTS_FILE, SLICES_FILE, RECORD_FILE = "results.csv", "slices.csv", "measured.json"


@dataclass(frozen=True)
class Done:
    """An entry, its folder, and its record without the features."""

    entry: Entry
    folder: Path
    brief: Measured

    @property
    def patient(self) -> str:
        """The user's word, else the images' ID unless it is an anonymiser's, else the scan."""
        return self.entry.patient or real_id(self.brief.row) or self.entry.name

    def whole(self) -> Measured:
        return (self.brief.row and read_measured(self.folder / RECORD_FILE)) or self.brief


def write_results(out: Path, done: Sequence[Done], custom: Sequence[str], regions: bool) -> None:
    """`custom` names a parameter file's features, which then take the place of the standard."""
    features = [*custom, *TEXTURE_NAMES] if custom else FEATURES
    measured = {letters(name) for name in ("scan", STATUS, NOTE, *MEASUREMENTS, *features)}
    carried = [
        heading
        for heading in dict.fromkeys(heading for one in done for heading in one.entry.cells)
        # From an earlier batch's results, only the user's own columns go on.
        if letters(heading) not in measured
        and not heading.startswith(("suggested_", CUSTOM_PREFIX))
        and heading not in FEATURES
    ]
    known = {name for one in done for name in one.brief.answers(one.entry.answers)}
    suggested = {name for one in done for name in one.brief.suggested}
    front = list(dict.fromkeys(["scan", "patient", *carried, STATUS, NOTE, *IDENTIFIERS]))
    signs = [name for name in VOCABULARY if name in known]
    hints = [f"suggested_{name}" for name in VOCABULARY if name in suggested]
    columns = list(dict.fromkeys([*front, *MEASUREMENTS, *signs, *hints, *features]))
    write_rows(out / RESULTS_FILE, (_row(one) | one.whole().features for one in done), columns)

    slices = (_row(one) | texture for one in done for texture in one.whole().texture_slices)
    write_rows(out / SLICES_FILE, slices, [*front, *signs, *TEXTURE_NAMES])
    if regions:
        names = dict.fromkeys(name for one in done for row in _regions(one, 1) for name in row)
        rows = (_row(one) | row for one in done for row in _regions(one))
        write_rows(out / REGIONS_FILE, rows, list(dict.fromkeys([*front, *names])))
    else:
        (out / REGIONS_FILE).unlink(missing_ok=True)


def _row(one: Done) -> dict[str, object]:
    entry, brief = one.entry, one.brief
    answers = brief.answers(entry.answers)
    own = {h: c for h, c in entry.cells.items() if h not in MEASUREMENTS and h not in FEATURES}
    note = " ".join(filter(None, [brief.reason, *brief.doubts, *brief.warnings]))
    return {
        **brief.row,
        **{heading: cell for heading, cell in own.items() if cell != ""},
        **answers,
        **{f"suggested_{name}": value for name, value in brief.suggested.items()},
        **{"scan": entry.name, "patient": one.patient, STATUS: brief.status.value, NOTE: note},
    }


def _regions(one: Done, limit: int | None = None) -> Iterator[dict[str, str]]:
    if one.brief.row:
        with (one.folder / REGIONS_FILE).open(newline="", encoding="utf-8") as file:
            yield from islice(csv.DictReader(file), limit)
