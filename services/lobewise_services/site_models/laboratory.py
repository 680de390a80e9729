"""A laboratory's table of outcomes, as rows that say whose each is."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from lobewise.errors import DeclinedError
from lobewise.fitting.sheet import NoColumnError, Sheet, listed, read_sheet, text
from lobewise.report.signs import is_blank, letters
from lobewise_services.site_models.dates import DateOrder, read_dates
from lobewise_services.site_models.meanings import outcome_key

MAX_ROWS = 50_000
_AWAITED = {"pending", "inprogress", "awaited"}
# The headings of each column, the likeliest first.
HEADINGS = {
    "outcome": ("outcome", "final diagnosis", "diagnosis", "result", "test result", "pcr result"),
    "test": ("test", "test name", "assay", "analyte"),
    "accession_number": ("accession number", "accession", "accession no", "accession nr", "acc no"),
    "patient_id": (
        "patient id",
        "mrn",
        "medical record number",
        "patient number",
        "patient",
        "pid",
    ),
    "date": (
        *("study date", "ct date", "scan date", "collection date", "collected", "sample date"),
        *("specimen date", "test date", "date", "result date"),
    ),
}


@dataclass(frozen=True)
class Result:
    """One row, under its number in the file. `day` is None if `date_text` cannot be read."""

    row: int
    outcome: str
    accession_number: str = ""
    patient_id: str = ""
    date_text: str = ""
    day: date | None = None


@dataclass(frozen=True)
class Table:
    """`columns` gives the heading that was taken for each field."""

    results: list[Result]
    columns: dict[str, str]


def is_outcome(result: str) -> bool:
    """A lone minus is a negative result."""
    return result == "-" or not (is_blank(result) or outcome_key(result) in _AWAITED)


def read_results(path: Path, column: str | None, dates: DateOrder | None) -> Table:
    """`column` is the outcome's heading. Beside a column of tests, a result names its test."""
    sheet = _read(path, column)
    if not sheet.rows:
        raise DeclinedError("The table has no rows under its header.")
    if len(sheet.rows) > MAX_ROWS:
        raise DeclinedError(f"The table has over {MAX_ROWS:,} rows. Send it in parts.")
    spellings = [letters(heading) for heading in sheet.header]
    places = {}
    for field, headings in (HEADINGS | ({"outcome": (column,)} if column else {})).items():
        if found := next((each for each in map(letters, headings) if each in spellings), None):
            if spellings.count(found) > 1:
                raise DeclinedError(
                    f"Two columns are headed {sheet.header[spellings.index(found)]!r}."
                )
            places[field] = spellings.index(found)
    if "accession_number" not in places and not {"patient_id", "date"} <= places.keys():
        raise DeclinedError(
            'The table needs a column "Accession number", or both "Patient ID" and "Date". '
            f"It has {listed(sheet.header)}."
        )

    def cells(field: str) -> list[str]:
        if field not in places:
            return [""] * len(sheet.rows)
        return [" ".join(text(cell).split()) for cell in sheet.column(places[field])]

    outcomes = [
        f"{test} {outcome}".strip() if is_outcome(outcome) else ""
        for test, outcome in zip(cells("test"), cells("outcome"), strict=True)
    ]
    written = cells("date") if "patient_id" in places else cells("")
    days = read_dates(written, sheet.numbers, dates)
    rows = zip(
        sheet.numbers,
        outcomes,
        cells("accession_number"),
        cells("patient_id"),
        written,
        days,
        strict=True,
    )
    columns = {field: sheet.header[at] for field, at in places.items()}
    return Table([Result(*row) for row in rows], columns)


def _read(path: Path, column: str | None) -> Sheet:
    try:
        return read_sheet(path, column or re.compile("|".join(map(letters, HEADINGS["outcome"]))))
    except NoColumnError as missing:
        advice = " Give the outcome's heading as `column`." * (not column)
        raise DeclinedError(f"{missing}{advice}") from None
