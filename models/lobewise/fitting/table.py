"""Decide what each column of a cohort's table is, and read it."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from lobewise.diagnosis.model_file import RADSCORE, product_name
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Floats
from lobewise.fitting.labels import read_labels
from lobewise.fitting.numbers import NumberReader, is_missing, readings
from lobewise.fitting.options import FitOptions
from lobewise.fitting.sheet import Cell, Sheet, listed, read_sheet, text
from lobewise.profiles.names import FEATURES
from lobewise.report.scores import Classes
from lobewise.report.signs import VOCABULARY, Kind, Term, Value, canonical, letters, parse_flag

_KEY = "(u?id|identifier|no|nr|num|number|code|key)"
_PERSON = f"(patient|subject|participant|person){_KEY}?|(pat|pt|subj){_KEY}|pid|mrn"
# In order of preference, without punctuation.
_PATIENT_HEADINGS = (_PERSON, "id", f"case{_KEY}?", "(patient)?name")
_MIN_GROUPS = 10
_IDENTIFIER = re.compile(
    r"(|x|n|no|nr|number|index|row|unnamed_\d+|patient|subject|case|study|scan|series|slice|image"
    r"|fold|split|version|accession|diagnostics_.*|(.*_)?(u?id|date))"
    r"|(patient|subject|case|study|scan|series|slice|image|row|accession)_?(u?id|no|nr|number)"
)
_MASK_HEADING = re.compile(r"mask|seg|roi|lesion")
_SCAN_HEADING = re.compile(r"scan|path|image|folder|file|dicom|series|nifti|volume|(^|_)(ct|dir)")
_OUR_FEATURES = frozenset(FEATURES)
MAX_NAME = 200


@dataclass
class Table:
    """The labelled rows of a cohort's table. A patient may have several."""

    classes: Classes
    numbers: list[int]
    positive: list[bool]
    patients: list[str]
    answers: dict[str, list[Value]] = field(default_factory=dict)
    features: dict[str, Floats] = field(default_factory=dict)
    controls: dict[str, Floats] = field(default_factory=dict)
    scans: list[Path | None] = field(default_factory=list)
    masks: list[Path | None] = field(default_factory=list)


def read_table(path: Path, options: FitOptions, notes: list[str]) -> Table:
    """Read a cohort's file, and add to `notes` whatever it leaves out."""
    whole = read_sheet(path, options.label, options.sheet)
    label = whole.find(options.label)
    # A total or a remark under the table has a single cell, which may lie in the label's column.
    labels = [text(row[label]) if row.count("") < len(row) - 1 else "" for row in whole.rows]
    classes, outcomes = read_labels(labels, whole.header[label], options, notes)
    kept = [row for row, outcome in enumerate(outcomes) if outcome is not None]
    sheet = Sheet(whole.header, [whole.rows[i] for i in kept], [whole.numbers[i] for i in kept])

    controls = [sheet.find(name) for name in options.controls]
    taken = {label, *controls, *(sheet.find(name) for name in options.ignore)}
    patient = sheet.find(options.patient) if options.patient else _patient_column(sheet, taken)
    ids = [""] * len(kept) if patient is None else [text(cell) for cell in sheet.column(patient)]
    table = Table(classes, sheet.numbers, [bool(outcomes[row]) for row in kept], ids)
    reader = NumberReader(sheet)
    for index in controls:
        table.controls[sheet.header[index][:MAX_NAME] or "control"] = _control(sheet, index, reader)

    unused, empty = [], []
    seen = {product_name(sheet.header[label]): label}
    for index, heading in enumerate(sheet.header):
        if index in taken or index == patient:
            continue
        if all(is_missing(row[index]) for row in sheet.rows):
            empty += [heading] * bool(heading)
            continue
        name = product_name(heading[:MAX_NAME])
        # A column that the product knows is read or refused, and never taken for text.
        known = name in VOCABULARY or name in _OUR_FEATURES
        if not known and (_is_identifier(name) or not _holds_numbers(sheet, index)):
            unused.append(index)
        elif (first := seen.setdefault(name, index)) != index:
            raise DeclinedError(f"Columns {first + 1} and {index + 1} are both {name!r}.")
        elif name in VOCABULARY:
            table.answers[name] = _answers(sheet, index, VOCABULARY[name], reader)
        else:
            table.features[name] = _numbers(sheet, index, reader)

    # pyradiomics' batch output keeps the paths beside the features, which need no second analysis.
    if _OUR_FEATURES.isdisjoint(table.features):
        _find_scans(table, sheet, unused, path.parent)
    if not options.patient and len(set(ids)) in (1, len(ids)):
        _check_for_patients(sheet, unused, table.positive)
    if unused:
        names = listed([sheet.header[index] for index in unused])
        notes.append(f"Columns left out because they hold text or identifiers: {names}.")
    if empty:
        notes.append(f"Columns left out because they are empty: {listed(empty)}.")
    return table


def _patient_column(sheet: Sheet, taken: set[int]) -> int | None:
    free = [(letters(name), index) for index, name in enumerate(sheet.header) if index not in taken]
    matches = (i for form in _PATIENT_HEADINGS for name, i in free if re.fullmatch(form, name))
    return next(matches, None)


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


def _is_identifier(name: str) -> bool:
    # GLCM has a feature named Id, and `radscore` is what a fit makes.
    spelling = canonical(name)
    if any(re.fullmatch(form, letters(name)) for form in _PATIENT_HEADINGS):
        return True
    return name == RADSCORE or bool(_IDENTIFIER.fullmatch(spelling) and "glcm" not in spelling)


def _holds_numbers(sheet: Sheet, index: int) -> bool:
    """Whether most of the first cells are numbers, or yes and no. The others are then errors."""
    cells = list(islice((row[index] for row in sheet.rows if not is_missing(row[index])), 15))
    numbers = sum(bool(readings(cell)) or parse_flag(text(cell)) is not None for cell in cells)
    return 2 * numbers > len(cells)


def _numbers(sheet: Sheet, index: int, reader: NumberReader) -> Floats:
    cells = sheet.column(index)
    if all(parse_flag(text(cell)) is not None or is_missing(cell) for cell in cells):
        return np.array([parse_flag(text(cell)) for cell in cells], float)
    return reader.read(index)


def _control(sheet: Sheet, index: int, reader: NumberReader) -> Floats:
    values = _numbers(sheet, index, reader)
    if (gaps := np.flatnonzero(np.isnan(values))).size:
        raise DeclinedError(
            f"Row {sheet.numbers[gaps[0]]} has no value for the control {sheet.header[index]!r}."
        )
    return values


def _answers(sheet: Sheet, index: int, term: Term, reader: NumberReader) -> list[Value]:
    raw: list[object] = list(sheet.column(index))
    if term.kind is Kind.NUMBER:
        raw = list(reader.read(index))
    elif term.kind is Kind.FLAG:
        beside_pluses = "+" in raw
        raw = [_flag_cell(cell, beside_pluses) for cell in sheet.column(index)]
    answers = []
    for number, cell in zip(sheet.numbers, raw, strict=True):
        try:
            answers.append(term.parse(cell))
        except DeclinedError as error:
            raise DeclinedError(f"Row {number}: {error}") from error
    return answers


def _flag_cell(cell: Cell, beside_pluses: bool) -> object:
    if cell == "-" and beside_pluses:
        return False
    return next(iter(readings(cell).values()), cell)


def _find_scans(table: Table, sheet: Sheet, unused: list[int], folder: Path) -> None:
    """Take the columns of scan and mask paths, which are relative to the table, out of `unused`."""
    columns = {
        index: [_path(cell, folder) for cell in sheet.column(index)]
        for index in unused
        if any(
            form.search(canonical(sheet.header[index])) for form in (_SCAN_HEADING, _MASK_HEADING)
        )
    }
    masks = [index for index in columns if _MASK_HEADING.search(canonical(sheet.header[index]))]
    scans = [index for index in columns if index not in masks]
    present = [index for index in scans if any(map(_exists, columns[index]))]
    if not present:
        named_as_paths = [i for i in scans if re.search(r"[/\\]|\.nii", text(sheet.rows[0][i]))]
        if named_as_paths and not table.features:
            raise DeclinedError(
                f"None of the scans in column {sheet.header[named_as_paths[0]]!r} exists. Paths are"
                " relative to the table's folder; --ignore leaves the column out."
            )
        return
    table.scans = columns[present[0]]
    masks = [index for index in masks if any(path and path.suffix for path in columns[index])]
    table.masks = columns[masks[0]] if masks else [None] * len(table.scans)
    for number, *paths in zip(table.numbers, table.scans, table.masks, strict=True):
        if absent := [path for path in paths if path and not _exists(path)]:
            raise DeclinedError(f"Row {number}: {str(absent[0])[:300]} does not exist.")
    unused[:] = [index for index in unused if index not in (present[0], *masks[:1])]


def _path(cell: Cell, folder: Path) -> Path | None:
    return None if is_missing(cell) else folder / text(cell).replace("\\", "/")


def _exists(path: Path | None) -> bool:
    try:
        return path is not None and path.exists()
    except OSError:  # Free text can be too long for a file name.
        return False
