"""Find the table in a CSV or xlsx file, wherever its header is."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from math import inf
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zipfile import ZipFile, is_zipfile

from charset_normalizer import from_bytes

from lobewise.errors import DeclinedError
from lobewise.report.signs import letters

# A spreadsheet's numbers stay numbers, since only text can have an ambiguous decimal mark.
Cell = str | float
# What marks the header: a heading, or a pattern for the letters of one, which may stand alone.
Heading = str | re.Pattern[str]

MAX_MB = 512
MAX_COLUMNS = 16_384
MAX_ROWS = 200_000
MAX_CELLS = 20_000_000
MAX_COMPRESSION = 100  # Real workbooks shrink about tenfold.
HEADER_WITHIN = 50
_DELIMITERS = ",;\t|"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_EXCEL_ROWS = 2**20


class Percentage(float):
    """A workbook's number that is shown as a percentage: 0.95 for 95%."""


@dataclass(frozen=True)
class Sheet:
    """A header, the rows under it at the same width, and each one's number in the file."""

    header: list[str]
    rows: list[list[Cell]]
    numbers: list[int]

    def column(self, index: int) -> list[Cell]:
        return [row[index] for row in self.rows]

    def only(self, rows: Sequence[int]) -> "Sheet":
        return Sheet(self.header, [self.rows[i] for i in rows], [self.numbers[i] for i in rows])

    def find(self, name: str) -> int:
        """The column that a user named, in any letter case."""
        spellings = [letters(heading) for heading in self.header]
        if name in self.header:
            return self.header.index(name)
        if letters(name) not in spellings:
            raise _no_column(name, self.header)
        return spellings.index(letters(name))


def text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else f"{cell:.15g}"


def folded(identifier: str) -> str:
    """One spelling of it: macOS splits accents, and pasting brings hard spaces."""
    return normalize("NFKC", identifier).casefold()


def read_sheet(path: Path, label: Heading, sheet: str | None = None) -> Sheet:
    """Read the table whose header holds `label`."""
    try:
        if path.stat().st_size > MAX_MB * 2**20:
            raise DeclinedError(f"{path.name} is larger than the limit of {MAX_MB} MB.")
        if is_zipfile(path):
            return _read_workbook(path, label, sheet)
        if path.suffix.lower() in {".xls", ".xlsx"}:
            raise DeclinedError(
                f"{path.name} is damaged, protected by a password or in Excel's old format."
                " Save it as xlsx or CSV."
            )
        return _read_csv(path, label)
    except OSError as error:
        raise DeclinedError(f"{path.name} cannot be read: {error.strerror or error}.") from error
    except csv.Error as error:
        raise DeclinedError(
            f"{path.name} is not a well-formed CSV file: {error}. Check its quotes."
        ) from error


def _read_csv(path: Path, label: Heading) -> Sheet:
    # Not best(): its guess can prefer Windows-1252 for valid UTF-8, and garble every minus sign.
    valid = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=inf)
    decoded = min(valid, key=lambda match: match.encoding == "cp1252", default=None)
    if decoded is None:
        raise DeclinedError(f"{path.name} is not readable text. Save it as CSV UTF-8, or as xlsx.")
    content = str(decoded)
    if max(map(content.count, _DELIMITERS)) > MAX_CELLS:
        raise _too_large()
    lines = io.StringIO(content, newline="")

    def rows(delimiter: str) -> Iterator[list[str]]:
        lines.seek(0)
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)

    tops = {delimiter: _top(rows(delimiter)) for delimiter in _DELIMITERS}
    widths = {d: len(top[at]) for d, top in tops.items() if (at := _header(top, label)) is not None}
    if not widths:
        raise _no_column(label, _widest(row for top in tops.values() for row in top))
    return _gather(rows(max(widths, key=widths.__getitem__)), label)


def _read_workbook(path: Path, label: Heading, name: str | None) -> Sheet:
    import openpyxl  # Slow to import, and most cohorts are CSV.

    try:
        with ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > min(MAX_MB * 2**20, MAX_COMPRESSION * path.stat().st_size + 2**24):
            raise DeclinedError(f"{path.name} unpacks to {unpacked // 2**20} MB, past the limit.")
        with path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {s.title: s for s in book.worksheets}
            if name is not None:
                sheets = {t: s for t, s in sheets.items() if letters(t) == letters(name)}
                if not sheets:
                    raise DeclinedError(f"No sheet is named {name!r}: {listed(book.sheetnames)}.")
            for sheet in sheets.values():
                sheet.reset_dimensions()  # Some programs write wrong ones.
            tops = {title: _top(sheet.values) for title, sheet in sheets.items()}
            found = [title for title, top in tops.items() if _header(top, label) is not None]
            if not found:
                raise _no_column(label, _widest(row for top in tops.values() for row in top))
            if len(found) > 1:
                raise DeclinedError(
                    f"Several sheets hold such a table: {listed(found)}. Choose one with --sheet."
                )
            return _gather(islice(_with_percentages(sheets[found[0]]), _EXCEL_ROWS), label)
    except DeclinedError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise.
        raise DeclinedError(f"{path.name} is not a readable xlsx workbook.") from error


def _with_percentages(sheet: Any) -> Iterator[list[object]]:
    for row in sheet.rows:
        yield [
            Percentage(cell.value) if cell.data_type == "n" and _shows_percent(cell) else cell.value
            for cell in row
        ]


def _shows_percent(cell: Any) -> bool:
    """A quoted or escaped % is only a suffix, and scales nothing."""
    return bool(cell.value) and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)


def _cells(row: Sequence[object]) -> list[Cell]:
    if len(row) > MAX_COLUMNS:
        raise _too_large()
    return [_cell(value) for value in row]


def _cell(value: object) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value if isinstance(value, float) else float(value)
    return "" if value is None else str(value).strip()


def _top(rows: Iterable[Sequence[object]]) -> list[list[Cell]]:
    """The first rows, as far as they can be read with this separator."""
    top: list[list[Cell]] = []
    with suppress(csv.Error):  # With the wrong separator, one long line is one oversized field.
        top.extend(_cells(row) for row in islice(rows, HEADER_WITHIN))
    return top


def _header(top: Sequence[list[Cell]], label: Heading) -> int | None:
    """The row that names the label column and the most others; a title may mention it too."""
    alone = isinstance(label, re.Pattern)
    wanted = re.compile(letters(label) if isinstance(label, str) else label)
    widths = {
        index: sum(isinstance(cell, str) and cell != "" for cell in row)
        for index, row in enumerate(top)
        if any(isinstance(cell, str) and wanted.fullmatch(letters(cell)) for cell in row)
    }
    best = max(widths, key=widths.__getitem__, default=None)
    return best if best is not None and (alone or widths[best] > 1) else None


def _gather(source: Iterable[Sequence[object]], label: Heading) -> Sheet:
    rows: list[list[Cell]] = []
    numbers, cells = [], 0
    for number, raw in enumerate(source, start=1):
        cells += len(raw)
        if cells > MAX_CELLS or len(rows) > MAX_ROWS:
            raise _too_large()
        row = _cells(raw)
        if any(cell != "" for cell in row):
            rows.append(row)
            numbers.append(number)
    at = _header(rows[:HEADER_WITHIN], label)
    assert at is not None
    header = [text(cell) for cell in rows[at]]
    if len(header) * len(rows) > MAX_CELLS:
        raise _too_large()
    sheet = Sheet(header, [], [])
    for row, number in zip(rows[at + 1 :], numbers[at + 1 :], strict=True):
        if any(cell != "" for cell in row[len(header) :]):
            raise DeclinedError(
                f"Row {number} has more cells than the header's {len(header)}. Give each column a"
                " heading, and put quotes around text or numbers that hold the separator."
            )
        if row != rows[at]:  # Tables pasted under one another repeat the header.
            sheet.rows.append((row + [""] * (len(header) - len(row)))[: len(header)])
            sheet.numbers.append(number)
    return sheet


def _widest(rows: Iterable[list[Cell]]) -> list[str]:
    return [text(cell) for cell in max(rows, key=len, default=[])]


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 8} more" * (len(names) > 8)
    return ", ".join(repr(name[:60]) for name in names[:8]) + more


def faulty_rows(faults: Mapping[int, str]) -> DeclinedError:
    """The first of a column's faults, with the rows of the others."""
    first, *others = faults
    rows = ", ".join(map(str, others[:20])) + f" and {len(others) - 20} more" * (len(others) > 20)
    also = f" See also row{'s' * (len(others) > 1)} {rows}." if others else ""
    return DeclinedError(faults[first] + also)


class NoColumnError(DeclinedError):
    """The table lacks a heading."""


def _no_column(name: Heading, header: list[str]) -> DeclinedError:
    if not isinstance(name, str):
        return NoColumnError(f"The table's headings are {listed(header) or 'missing'}.")
    near = get_close_matches(name, [heading[:60] for heading in header], n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return NoColumnError(f"The table has no header with a column {name!r} beside others.{hint}")


def _too_large() -> DeclinedError:
    return DeclinedError(
        f"The table is past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns"
        f" or {MAX_CELLS:,} cells."
    )
