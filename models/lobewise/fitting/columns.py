"""Read one column of a table as numbers, categories or answers in the vocabulary."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Floats
from lobewise.fitting.numbers import NumberReader, is_missing, readings
from lobewise.fitting.sheet import Cell, Percentage, Sheet, faulty_rows, text
from lobewise.report.signs import Kind, Term, Value, canonical, parse_flag

MAX_NAME = 200
MAX_CATEGORIES = 50
MAX_PROBLEMS = 20
LEVEL_MARK = " = "  # between a heading and one of its categories, in an input's name
HUANG_DISTRIBUTION: dict[float, Cell] = {0: "central", 1: "peripheral", 2: "mixed"}


class Problems:
    """Gathers refusals, so that one run names them all."""

    def __init__(self) -> None:
        self._causes: list[str] = []

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except DeclinedError as refusal:
            self._causes.append(str(refusal))

    def decline_if_any(self) -> None:
        causes = list(dict.fromkeys(self._causes))
        if len(causes) == 1:
            raise DeclinedError(causes[0])
        if causes:
            more = [f"and {len(causes) - MAX_PROBLEMS} more"] * (len(causes) > MAX_PROBLEMS)
            lines = [f"The table has {len(causes)} problems:", *causes[:MAX_PROBLEMS], *more]
            raise DeclinedError("\n- ".join(lines))


class ColumnReader:
    """What it has to assume, it adds to `notes`."""

    def __init__(self, sheet: Sheet, notes: list[str]) -> None:
        self._sheet, self._notes, self._numbers = sheet, notes, NumberReader(sheet)

    def holds_numbers(self, index: int) -> bool:
        """Whether most of the first cells are numbers, or yes and no. Others are then errors."""
        cells = list(islice((r[index] for r in self._sheet.rows if not is_missing(r[index])), 15))
        numbers = sum(bool(readings(cell)) or parse_flag(text(cell)) is not None for cell in cells)
        return 2 * numbers > len(cells)

    def numbers(self, index: int) -> Floats:
        cells = _flag_cells(self._sheet.column(index))
        if all(parse_flag(text(cell)) is not None or is_missing(cell) for cell in cells):
            return np.array([parse_flag(text(cell)) for cell in cells], float)
        return self._numbers.read(index)

    def categories(self, index: int) -> list[str]:
        """Each cell in its category's first spelling, and empty if it is missing."""
        spellings: dict[str, str] = {}
        words = ["" if is_missing(cell) else text(cell)[:60] for cell in self._sheet.column(index)]
        words = [word and spellings.setdefault(_category(word), word) for word in words]
        if len(spellings) > MAX_CATEGORIES:
            raise DeclinedError(
                f"Column {self._sheet.header[index][:60]!r} holds {len(spellings)} different"
                f" entries; the limit for categories is {MAX_CATEGORIES}."
            )
        return words

    def indicator(self, index: int, level: str) -> Floats:
        words = self.categories(index)
        return np.array([_category(w) == _category(level) if w else np.nan for w in words], float)

    def inputs(self, index: int) -> dict[str, Floats]:
        """A column of numbers as it is, and one of words as a 1 or 0 for each category."""
        heading = self._sheet.header[index] or f"Column {index + 1}"
        levels = [] if self.holds_numbers(index) else sorted(set(self.categories(index)) - {""})
        if not levels:
            return {heading[:MAX_NAME]: self.numbers(index)}
        return {
            f"{heading[:120]}{LEVEL_MARK}{level}": self.indicator(index, level)
            for level in (levels[1:] if len(levels) == 2 else levels)  # Of two, one says it all.
        }

    def answers(self, index: int, term: Term) -> list[Value]:
        cells = self._sheet.column(index)
        raw: list[object] = list(cells)
        if term.kind is Kind.NUMBER:
            raw = list(self._percentages(index) if term.unit == "%" else self._numbers.read(index))
        elif term.kind is Kind.FLAG:
            raw = [next(iter(readings(cell).values()), cell) for cell in _flag_cells(cells)]
        elif term.name == "distribution" and any(codes := [readings(cell) for cell in cells]):
            numbers = [next(iter(code.values()), -1) for code in codes]
            raw = [HUANG_DISTRIBUTION.get(n, cell) for n, cell in zip(numbers, cells, strict=True)]
            self._notes.append(
                "The distribution's numbers were read as Huang's: 0 central, 1 peripheral, 2 mixed."
            )
        answers, faults = [], {}
        for number, cell in zip(self._sheet.numbers, raw, strict=True):
            try:
                answers.append(term.parse(cell))
            except DeclinedError as error:
                faults[number] = f"Row {number}: {error}"
        if faults:
            raise faulty_rows(faults)
        return answers

    def _percentages(self, index: int) -> Floats:
        """A workbook stores 95% as 0.95, and so does a program that converts it."""
        values = self._numbers.read(index)
        cells = self._sheet.column(index)
        scaled = np.array([isinstance(cell, Percentage) for cell in cells], bool)
        marked = np.array(["%" in text(cell) for cell in cells], bool)
        plain = ~(scaled | marked | np.isnan(values))
        if plain.any() and (values[~np.isnan(values)] <= 1).all():
            scaled |= plain
            heading = self._sheet.header[index][:60]
            self._notes.append(f"Column {heading!r} never exceeds 1, so 0.95 was read as 95%.")
        return np.where(scaled, (100 * values).round(10), values)


def _category(word: str) -> str:
    """Letter case, spacing and punctuation make no new category, but a sign at the end does."""
    return canonical(word) + word[len(word.rstrip("+-")) :]


def _flag_cells(cells: list[Cell]) -> list[Cell]:
    """Beside a plus, a dash is a no and not a gap."""
    return ["no" if cell == "-" else cell for cell in cells] if "+" in cells else cells
