"""Decide what each column of a cohort's table is, and read it."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from lobewise.diagnosis.model_file import product_name
from lobewise.errors import DeclinedError
from lobewise.fitting import headings, paths
from lobewise.fitting.cohort import Floats
from lobewise.fitting.columns import LEVEL_MARK, MAX_NAME, ColumnReader, Problems
from lobewise.fitting.labels import read_labels
from lobewise.fitting.numbers import is_missing
from lobewise.fitting.options import TableOptions
from lobewise.fitting.sheet import Sheet, faulty_rows, listed, read_sheet, text
from lobewise.profiles.names import FEATURES
from lobewise.profiles.row import IDENTIFIERS, MEASUREMENTS, NOTE, STATUS, ScanStatus
from lobewise.report.scores import Classes
from lobewise.report.signs import VOCABULARY, Value, canonical, letters

_MIN_GROUPS = 10
_OUR_FEATURES = frozenset(FEATURES)
_UNUSABLE = frozenset(ScanStatus) - {ScanStatus.ANALYSED}


@dataclass
class Table:
    """The labelled rows of a cohort's table. A patient may have several.

    `answers` are in the vocabulary. `signs` and `covariates` are the user's own.
    """

    classes: Classes
    numbers: list[int]
    positive: list[bool]
    patients: list[str]
    answers: dict[str, list[Value]] = field(default_factory=dict)
    features: dict[str, Floats] = field(default_factory=dict)
    signs: dict[str, Floats] = field(default_factory=dict)
    covariates: dict[str, Floats] = field(default_factory=dict)
    controls: dict[str, Floats] = field(default_factory=dict)
    sites: list[str] = field(default_factory=list)
    scans: list[Path | None] = field(default_factory=list)
    masks: list[Path | None] = field(default_factory=list)


@dataclass(frozen=True)
class Needs:
    """What fitted models ask of another cohort: their classes, and inputs by name."""

    classes: Classes
    inputs: Collection[str]


def read_table(
    path: Path, options: TableOptions, notes: list[str], needs: Needs | None = None
) -> Table:
    """Read a cohort's file, and add to `notes` whatever it leaves out.

    With `needs`, the features are just those inputs, and a column of hospitals is looked for.
    """
    problems = Problems()
    whole = _usable_rows(read_sheet(path, options.label, options.sheet), notes)
    label = whole.find(options.label)
    # A total or a remark under the table has a single cell, which may lie in the label's column.
    labels = [text(row[label]) if row.count("") < len(row) - 1 else "" for row in whole.rows]
    # Should the labels be at fault, the other columns are still checked.
    classes = Classes(positive="?", negative="?")
    outcomes: list[bool | None] = [bool(word) or None for word in labels]
    with problems.noted():
        expected = needs.classes if needs else None
        classes, outcomes = read_labels(labels, whole.header[label], options, notes, expected)
    kept = [row for row, outcome in enumerate(outcomes) if outcome is not None]
    sheet = whole.only(kept)
    table = Table(classes, sheet.numbers, [bool(outcomes[row]) for row in kept], [""] * len(kept))
    reading = _Reading(sheet, label, table, options, notes, problems)
    reading.read_named(find_site=needs is not None)
    reading.read_vocabulary()
    # pyradiomics' batch output keeps the paths beside the features, which need no second analysis.
    if _OUR_FEATURES.isdisjoint(reading.filled.values()) and STATUS not in sheet.header:
        with problems.noted():
            reading.read_scans(path.parent)
    if needs:
        reading.read_needed(needs.inputs)
    else:
        reading.read_features()
    if not options.patient and len(set(table.patients)) in (1, len(kept)):
        with problems.noted():
            _check_for_patients(sheet, reading.text_columns(), table.positive)
    problems.decline_if_any()
    return table


def _usable_rows(sheet: Sheet, notes: list[str]) -> Sheet:
    """Without the scans that `lobewise batch` marked as unfit for a model."""
    if STATUS not in sheet.header:
        return sheet
    states = [text(cell).casefold() for cell in sheet.column(sheet.header.index(STATUS))]
    if unusable := Counter(state for state in states if state in _UNUSABLE):
        counts = ", ".join(f"{count} {state}" for state, count in unusable.items())
        notes.append(f"Rows left out for their {STATUS}: {counts}.")
    return sheet.only([row for row, state in enumerate(states) if state not in _UNUSABLE])


class _Reading:
    """Fills a table step by step. `free` holds the columns that are still unread."""

    def __init__(
        self,
        sheet: Sheet,
        label: int,
        table: Table,
        options: TableOptions,
        notes: list[str],
        problems: Problems,
    ) -> None:
        self.sheet, self.table, self.options = sheet, table, options
        self.notes, self.problems, self.reader = notes, problems, ColumnReader(sheet, notes)
        self.names = [product_name(heading[:MAX_NAME]) for heading in sheet.header]
        self.filled = {
            index: name
            for index, name in enumerate(self.names)
            if not all(is_missing(row[index]) for row in sheet.rows)
        }
        self.free = set(range(len(self.names))) - {label}
        self.seen = {self.names[label]: label}

    def _find(self, names: Collection[str]) -> list[int]:
        found = []
        for name in names:
            with self.problems.noted():
                found.append(self.sheet.find(name))
        return found

    def _take(self, index: int) -> str:
        """A column's name, which no other that is read may have."""
        self.free.discard(index)
        name = self.names[index]
        if (first := self.seen.setdefault(name, index)) != index:
            raise DeclinedError(f"Columns {first + 1} and {index + 1} are both {name!r}.")
        return name

    def _unread(self) -> list[int]:
        return [index for index in self.filled if index in self.free]

    def _is_text(self, index: int) -> bool:
        name = self.names[index]
        if name in VOCABULARY or name in _OUR_FEATURES:  # Read or refused, never taken for text.
            return False
        return headings.is_identifier(name) or not self.reader.holds_numbers(index)

    def text_columns(self) -> list[int]:
        return list(filter(self._is_text, self._unread()))

    def read_named(self, find_site: bool) -> None:
        """The columns that the options name, and the patient's."""
        sheet, table, options = self.sheet, self.table, self.options
        controls = self._find(options.controls)
        self.free -= {*controls, *self._find(options.ignore)}
        for index in controls:
            with self.problems.noted():
                inputs = self.reader.inputs(index)
                self._require(index, np.isnan(next(iter(inputs.values()))), "the control")
                table.controls |= inputs
        if (patient := self._one(options.patient, headings.PATIENT)) is not None:
            table.patients = [text(cell) for cell in sheet.column(patient)]
        if (site := self._one(options.site, headings.SITE if find_site else ())) is not None:
            with self.problems.noted():
                table.sites = self.reader.categories(site)
                if not find_site:
                    self._require(site, [not name for name in table.sites], "the site")
        for names, own in ((options.signs, table.signs), (options.covariates, table.covariates)):
            for index in self._find(names):
                with self.problems.noted():
                    if index not in self.free:
                        raise DeclinedError(f"Column {sheet.header[index]!r} is given two uses.")
                    if self.names[index] not in VOCABULARY:
                        self._take(index)
                        own |= self.reader.inputs(index)

    def _one(self, name: str | None, forms: tuple[str, ...]) -> int | None:
        if name:
            index = next(iter(self._find([name])), None)
        else:
            index = headings.find_column(self.sheet, forms, set(range(len(self.names))) - self.free)
        self.free -= {index}
        return index

    def _require(self, index: int, missing: Collection[bool], what: str) -> None:
        heading = self.sheet.header[index]
        rows = (number for number, gap in zip(self.sheet.numbers, missing, strict=True) if gap)
        if faults := {row: f"Row {row} has no value for {what} {heading!r}." for row in rows}:
            raise faulty_rows(faults)

    def read_vocabulary(self) -> None:
        for index in self._unread():
            if term := VOCABULARY.get(self.names[index]):
                with self.problems.noted():
                    name = self._take(index)
                    self.table.answers[name] = self.reader.answers(index, term)

    def read_scans(self, folder: Path) -> None:
        sheet, table, unread = self.sheet, self.table, self.text_columns()
        candidates = paths.scan_columns(sheet, unread)
        if (scans := paths.first_with_files(sheet, candidates, folder)) is None:
            named = [i for i in candidates if re.search(r"[/\\]|\.nii", text(sheet.rows[0][i]))]
            if named and len(unread) == len(self._unread()):
                raise DeclinedError(
                    f"None of the scans in column {sheet.header[named[0]]!r} exists. Paths are"
                    " relative to the table's folder; --ignore leaves the column out."
                )
            return
        table.scans = paths.read_paths(sheet, scans, folder)
        table.masks = [None] * len(table.scans)
        if (masks := paths.mask_column(sheet, unread, folder)) is not None:
            table.masks = paths.read_paths(sheet, masks, folder)
        self.free -= {scans, masks}
        if faults := {
            number: f"Row {number}: {str(path)[:300]} does not exist."
            for number, *pair in zip(table.numbers, table.scans, table.masks, strict=True)
            for path in pair
            if path and not paths.exists(path)
        }:
            raise faulty_rows(faults)

    def read_needed(self, inputs: Collection[str]) -> None:
        columns = {letters(self.names[index]): index for index in reversed(self.filled)}
        for name in inputs:
            heading, _, level = name.rpartition(LEVEL_MARK)
            with self.problems.noted():
                if (index := columns.get(letters(name))) is not None:
                    self.table.features[name] = self.reader.numbers(index)
                elif heading and (index := columns.get(letters(heading))) is not None:
                    self.table.features[name] = self.reader.indicator(index, level)
                self.free -= {index}

    def read_features(self) -> None:
        """Features go by their names or the user's word. Only without either, any numbers do."""
        header, unread = self.sheet.header, self._unread()
        texts = set(self.text_columns())
        named = {i for i in self.free - texts if headings.is_feature(self.names[i])}
        for pattern in self.options.features:
            with self.problems.noted():
                wanted = pattern.casefold()
                matches = {i for i in self.free if fnmatchcase(header[i].casefold(), wanted)}
                named |= matches - texts or {self.sheet.find(pattern)} & self.free
        unknown = [i for i in unread if i not in named and i not in texts]
        by_default = not (named or self.table.scans or self.options.features)
        for index in unknown if by_default else [i for i in unread if i in named]:
            with self.problems.noted():
                name = self._take(index)
                self.table.features[name] = self.reader.numbers(index)

        def note(columns: Collection[int], words: str) -> None:
            quiet = STATUS in header  # A batch's own columns are no surprise.
            names = [header[i] for i in sorted(columns) if not (quiet and _is_batchs(header[i]))]
            if names:
                self.notes.append(words.format(listed(names)))

        own = "--sign, --covariate or --feature"
        if by_default:
            taken = "No column has a radiomics feature's name, so these count as features: {}."
            note(unknown, f"{taken} To choose, use {own}.")
        else:
            left = "Columns left out because their names are unknown: {}."
            note(unknown, f"{left} To use one, name it with {own}.")
        note(texts & self.free, "Columns left out because they hold text or identifiers: {}.")
        empty = [i for i in self.free - self.filled.keys() if header[i]]
        note(empty, "Columns left out because they are empty: {}.")


def _is_batchs(heading: str) -> bool:
    own = (STATUS, NOTE, "scan", *IDENTIFIERS, *MEASUREMENTS, *VOCABULARY)
    return heading in own or heading.startswith("suggested_")


def _check_for_patients(sheet: Sheet, unused: list[int], positive: list[bool]) -> None:
    """Decline rows that seem to share patients, since a patient in two folds inflates the AUC.

    The sign is a column with many values, most of which recur, and each always with one label.
    """
    for index in unused:
        if re.search("date|time", canonical(sheet.header[index])):
            continue
        labels = defaultdict(list)
        for cell, label in zip(sheet.column(index), positive, strict=True):
            if not is_missing(cell):
                labels[cell].append(label)
        recurring = [group for group in labels.values() if len(group) > 1]
        if (
            len(recurring) >= _MIN_GROUPS
            and 2 * sum(map(len, recurring)) > len(positive)
            and all(len(set(group)) == 1 for group in recurring)
        ):
            raise DeclinedError(
                f"Column {sheet.header[index][:60]!r} seems to group several rows of each patient."
                " If it does, name it with --patient; if not, with --ignore."
            )
