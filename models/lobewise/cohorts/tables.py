"""A user's table in a batch: as its list of scans, or as columns to add to them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lobewise.cohorts.folders import Entry, real_id, without_ending
from lobewise.diagnosis.model_file import product_name
from lobewise.errors import DeclinedError
from lobewise.fitting import headings, paths
from lobewise.fitting.columns import MAX_NAME, ColumnReader, Problems
from lobewise.fitting.numbers import is_missing
from lobewise.fitting.sheet import NoColumnError, Sheet, folded, listed, read_sheet, text
from lobewise.profiles.row import MEASUREMENTS, STATUS
from lobewise.report.signs import VOCABULARY, Value, letters

_SCAN = (
    "(ct|dicom|nifti)?(scan|image|series|study|volume|file|folder|dicom|nifti|ct|path|dir|input)s?"
    "(path|file|filename|folder|dir|directory|name|location)?|directory"
)
# What a table may match scans by, and the column of results.csv that it then stands for.
_KEYS = {
    "scan": ("(scan|folder|file|path)(name|path)?",),  # Not Ct, which a PCR result has too.
    "accession_number": ("accession(number|no|nr)?",),
    "study_instance_uid": ("study(instance)?uid",),
    "patient_id": ("dicom(patient)?id",),
    "patient": headings.PATIENT,
}
_MEASURED = {letters(name) for name in MEASUREMENTS.keys() - VOCABULARY.keys()}


@dataclass(frozen=True)
class Said:
    """One row of the user's table, read."""

    number: int
    patient: str
    cells: dict[str, object]
    answers: dict[str, Value]


def read_scan_list(path: Path, sheet_name: str | None, notes: list[str]) -> list[Entry]:
    with _asking_for("a column of paths headed scan, image, path or folder"):
        sheet = read_sheet(path, re.compile(_SCAN), sheet_name)
    everything = range(len(sheet.header))
    candidates = paths.scan_columns(sheet, everything)
    if (scans := paths.first_with_files(sheet, candidates, path.parent)) is None:
        raise DeclinedError(
            f"None of the scans in {path.name} exists. Paths are relative to the table's folder."
        )
    masks = paths.mask_column(sheet, everything, path.parent)
    said = _read_rows(sheet, scans, {scans, masks}, notes)
    found = paths.read_paths(sheet, scans, path.parent)
    drawn = [None] * len(said) if masks is None else paths.read_paths(sheet, masks, path.parent)
    return [
        Entry(
            name=text(row[scans]).replace("\\", "/") if scan else f"row {about.number}",
            scan=scan,
            mask=mask,
            patient=about.patient,
            cells=about.cells,
            answers=about.answers,
        )
        for row, scan, mask, about in zip(sheet.rows, found, drawn, said, strict=True)
    ]


class Join:
    """A table with a row for each scan, study or patient."""

    def __init__(self, path: Path, sheet_name: str | None, notes: list[str]) -> None:
        forms = [form for own in _KEYS.values() for form in own]
        with _asking_for("a column headed scan, patient, accession or study UID"):
            sheet = read_sheet(path, re.compile("|".join(forms)), sheet_name)
        columns = {key: headings.find_column(sheet, own, set()) for key, own in _KEYS.items()}
        self._key, index = next((key, i) for key, i in columns.items() if i is not None)
        self._file, self._heading, self._rows = path.name, sheet.header[index], dict[str, Said]()
        self._used: set[int] = set()
        self._unmatched: list[str] = []
        self._ambiguous: list[str] = []
        problems = Problems()
        for cell, row in zip(
            sheet.column(index),
            _read_rows(sheet, index, {columns["scan"], columns["patient_id"]}, notes),
            strict=True,
        ):
            first = row if is_missing(cell) else self._rows.setdefault(_spelling(text(cell)), row)
            with problems.noted():
                if (first.cells, first.answers) != (row.cells, row.answers):
                    raise DeclinedError(
                        f"Rows {first.number} and {row.number} of {path.name} have the same"
                        f" {self._heading}, and differ."
                    )
        problems.decline_if_any()

    def added_to(self, entry: Entry, identifiers: dict[str, Value]) -> Entry:
        """A patient goes by the images' ID or the name of a folder or file, which must agree."""
        parts = entry.name.split("/")
        if self._key == "scan":
            rows = [self._first(entry.name, *parts[::-1])]
        elif self._key != "patient":
            rows = [self._first(identifiers.get(self._key))]
        elif entry.patient:
            rows = [self._first(entry.patient)]
        else:
            rows = [self._first(real_id(identifiers)), self._first(*parts)]
        found = {row.number: row for row in rows if row}
        self._used |= found.keys()
        if len(found) != 1:
            if identifiers:
                (self._ambiguous if found else self._unmatched).append(entry.name)
            return entry
        (said,) = found.values()
        return replace(
            entry,
            patient=said.patient or entry.patient,
            cells=entry.cells | said.cells,
            answers=entry.answers | said.answers,
        )

    def _first(self, *keys: Value) -> Said | None:
        return next(filter(None, (self._rows.get(_spelling(str(k))) for k in keys if k)), None)

    def notes(self) -> Iterator[str]:
        if self._unmatched:
            yield f"Scans with no {self._heading} in {self._file}: {listed(self._unmatched)}."
        if self._ambiguous:
            yield (
                f"Scans left unmatched, since their name finds one row of {self._file} and their"
                f" Patient ID another: {listed(self._ambiguous)}. Head the column 'scan' to go by"
                " the name, or 'DICOM ID' to go by the ID."
            )
        if unused := [str(r.number) for r in self._rows.values() if r.number not in self._used]:
            yield f"Rows of {self._file} that match no scan: {listed(unused)}."


def _spelling(key: str) -> str:
    """Without a file's ending, and without the zeros that a spreadsheet drops from a number."""
    key = without_ending(folded(key).replace("\\", "/"))
    return (key.lstrip("0") or "0") if key.isdecimal() else key


@contextmanager
def _asking_for(column: str) -> Iterator[None]:
    try:
        yield
    except NoColumnError as error:
        raise DeclinedError(f"The table needs {column}. {error}") from error


def _read_rows(sheet: Sheet, key: int, taken: set[int | None], notes: list[str]) -> list[Said]:
    """Signs and decimal commas are read now, while their own table shows what they mean.

    A row with nothing in the `key` column, such as a total, gives no signs.
    """
    names = [product_name(heading[:MAX_NAME]) for heading in sheet.header]
    rows = [
        ["" if name in VOCABULARY else cell for name, cell in zip(names, row, strict=True)]
        if is_missing(row[key])
        else row
        for row in sheet.rows
    ]
    sheet = replace(sheet, rows=rows)
    reader, problems = ColumnReader(sheet, notes), Problems()
    patient = headings.find_column(sheet, headings.PATIENT, {i for i in taken if i is not None})
    patients = [
        "" if patient is None or is_missing(r[patient]) else text(r[patient]) for r in sheet.rows
    ]
    cells: dict[str, list[object]] = {}
    answers: dict[str, list[Value]] = {}
    for index, heading in enumerate(sheet.header):
        column, name = sheet.column(index), names[index]
        if index in taken or index == patient or not letters(heading):
            continue
        if letters(heading) in _MEASURED and STATUS not in sheet.header:
            notes.append(f"Your column {heading!r} is 'given_{heading}' in the results.")
            heading = f"given_{heading}"
        with problems.noted():
            if name in answers or heading in cells:
                raise DeclinedError(f"The table has two columns for {name!r}.")
            if name in VOCABULARY:
                answers[name] = reader.answers(index, VOCABULARY[name])
            elif any("," in text(cell) for cell in column) and reader.holds_numbers(index):
                cells[heading] = reader.numbers(index).tolist()
            else:
                cells[heading] = list(map(text, column))
    problems.decline_if_any()
    return [
        Said(
            number,
            patients[row],
            {heading: column[row] for heading, column in cells.items()},
            {name: column[row] for name, column in answers.items()},
        )
        for row, number in enumerate(sheet.numbers)
    ]
