"""Numbers as spreadsheets write them, with either decimal mark."""

import re
from contextlib import suppress
from functools import cached_property
from unicodedata import normalize

import numpy as np

from lobewise.diagnosis.model_file import LARGEST
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Floats
from lobewise.fitting.sheet import Cell, Sheet, faulty_rows
from lobewise.report.signs import is_blank

_UNDEFINED = {"inf", "-inf", "+inf", "none", "#div/0!", "#num!", "#value!", "#null!"}
_TIDY = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}", "---", " '%")
_ACCOUNTING = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")  # A spreadsheet's (1.5) or 1.5- for -1.5.
# By decimal mark: digits that may be grouped by the other mark, a fraction and an exponent.
_GRAMMARS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}


def is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and (is_blank(cell) or cell.casefold() in _UNDEFINED)


def readings(cell: Cell) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    if isinstance(cell, float):
        return dict.fromkeys(_GRAMMARS, cell)
    tidy = normalize("NFKC", cell).translate(_TIDY)
    if negative := _ACCOUNTING.fullmatch(tidy):
        tidy = f"-{negative[1] or negative[2]}"
    return {
        mark: float(tidy.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(tidy)
    }


class NumberReader:
    """Reads 1,234 by the decimal mark that the rest of its column, or else its table, shows."""

    def __init__(self, sheet: Sheet) -> None:
        self._sheet = sheet

    @cached_property
    def _has_commas(self) -> bool:
        cells = (cell for row in self._sheet.rows for cell in row)
        return any(isinstance(cell, str) and "," in cell and readings(cell) for cell in cells)

    @cached_property
    def _table_marks(self) -> set[str]:
        return {mark for row in self._sheet.rows for mark in _marks(row)}

    def read(self, index: int) -> Floats:
        """A column's numbers, with NaN for what is missing."""
        cells = self._sheet.column(index)
        values = None
        if not self._has_commas:
            with suppress(ValueError):  # The usual case, and much the quickest.
                values = np.array([cell if cell != "" else np.nan for cell in cells], float)
        if values is None:
            marks = (_marks(cells) or self._table_marks) if self._has_commas else {"."}
            values, faults = np.empty(len(cells)), {}
            for row, cell in enumerate(cells):
                try:
                    values[row] = self._number(cell, marks, index, row)
                except DeclinedError as fault:
                    faults[self._sheet.numbers[row]] = str(fault)
            if faults:
                raise faulty_rows(faults)
        values[np.isinf(values)] = np.nan
        if (huge := np.flatnonzero(np.abs(values) > LARGEST / 2)).size:
            raise self._declined(index, huge[0], "is too large to be a measurement")
        return values

    def _number(self, cell: Cell, marks: set[str], index: int, row: int) -> float:
        if is_missing(cell):
            return np.nan
        found = readings(cell)
        if not found:
            raise self._declined(
                index, row, "is not a number. Correct it, or leave the column out with --ignore"
            )
        if len(set(found.values())) == 1:
            return next(iter(found.values()))
        if len(marks) != 1:
            raise self._declined(
                index,
                row,
                "could have a decimal mark or a thousands separator. Save the table as xlsx,"
                " or with decimal points and no thousands separators",
            )
        return found[next(iter(marks))]

    def _declined(self, index: int, row: int, cause: str) -> DeclinedError:
        sheet = self._sheet
        return DeclinedError(
            f"Row {sheet.numbers[row]}, column {sheet.header[index][:60]!r}:"
            f" {str(sheet.rows[row][index])[:40]!r} {cause}."
        )


def _marks(cells: list[Cell]) -> set[str]:
    """The decimal marks that some cell allows no doubt about."""
    return {mark for cell in cells if len(found := readings(cell)) == 1 for mark in found}
