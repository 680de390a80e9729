"""Turn a table's rows into a cohort with one row for each patient."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from statistics import median_high

import numpy as np

from lobewise.diagnosis.model_file import Column
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Cohort, Flags, Floats, Images, Indices, forest_features
from lobewise.fitting.sheet import folded, listed
from lobewise.fitting.table import Table
from lobewise.profiles.names import SLICE_PREFIX
from lobewise.report.signs import CONCLUSION, DECIDED_BY, VOCABULARY, Kind, Term, Value, is_blank

# With this many distinct numbers, two equal rows are one patient entered twice, whatever their IDs.
_FINGERPRINT = 10


@dataclass(frozen=True)
class Patients:
    """A table by patient. `of_row` gives each row's patient."""

    names: tuple[str, ...]
    positive: Flags
    sites: tuple[str, ...]
    answers: dict[str, list[Value]]
    of_row: Indices

    def means(self, columns: dict[str, Floats]) -> dict[str, Floats]:
        means = _mean_by_patient(_matrix(columns, len(self.of_row)), self.of_row)
        return dict(zip(columns, means.T, strict=True))


def gather_patients(table: Table, notes: list[str]) -> Patients:
    count = len(table.numbers)
    groups = _rows_by_patient(table, _matrix(table.features, count))
    rows = list(groups.values())
    of_row = np.empty(count, np.intp)
    for patient, members in enumerate(rows):
        of_row[members] = patient
    given = len(set(table.numbers))  # A scan's slices share their number.
    if len(rows) < given:
        notes.append(f"The {given} rows belong to {len(rows)} patients, and were averaged.")
    return Patients(
        names=tuple(groups),
        positive=np.array([table.positive[members[0]] for members in rows]),
        sites=tuple(table.sites[members[0]] for members in rows) if table.sites else (),
        answers={
            name: [_summarise(VOCABULARY[name], [said[row] for row in own]) for own in rows]
            for name, said in table.answers.items()
        },
        of_row=of_row,
    )


def _matrix(columns: dict[str, Floats], rows: int) -> Floats:
    return np.array(list(columns.values())).reshape(len(columns), rows).T


def build_cohort(table: Table, notes: list[str]) -> Cohort:
    patients = gather_patients(table, notes)
    # The slice profile serves the reference models; a site's own use the full one.
    full_profile = {n: v for n, v in table.features.items() if not n.startswith(SLICE_PREFIX)}
    names = list(full_profile or table.features)
    by_row = _matrix(full_profile or table.features, len(table.numbers))
    features = _mean_by_patient(by_row, patients.of_row)
    measured = features[~np.isnan(features).all(axis=1)]
    usable = 2 * np.isnan(measured).sum(axis=0) <= len(measured)
    answers, own = patients.answers, patients.means(table.signs | table.covariates)
    sparse = [name for name, given in answers.items() if 2 * given.count(None) > len(given)]
    sparse += [name for name, given in own.items() if 2 * np.isnan(given).sum() > len(given)]
    own = {name: given for name, given in own.items() if name not in sparse}
    dropped = [name for name in sparse if name != CONCLUSION.name] + list(compress(names, ~usable))
    if dropped:
        notes.append(
            f"Columns left out because over half their values are missing: {listed(dropped)}."
        )
    names, features = list(compress(names, usable)), features[:, usable]
    if gaps := int(np.isnan(measured[:, usable]).sum()):
        notes.append(f"Missing feature values, each filled with its feature's median: {gaps}.")

    inputs = _inputs({name: given for name, given in answers.items() if name not in sparse})
    partial = [name for name, given in inputs.items() if None in given]
    if partial := partial + [name for name, given in own.items() if np.isnan(given).any()]:
        notes.append(
            f"Unknown for some patients, for whom its frequency stands in: {listed(partial)}."
        )
    indicators = {
        column: [np.nan if value is None else column.encode(value) for value in given]
        for name, given in inputs.items()
        for column in _columns(VOCABULARY[name], given)
    }
    if not (indicators or own or names):
        raise DeclinedError("The table holds no features, signs, clinical values or scan paths.")
    return Cohort(
        classes=table.classes,
        patients=patients.names,
        positive=patients.positive,
        columns=(*indicators, *(Column(input=name) for name in (*own, *names))),
        values=np.column_stack([*indicators.values(), *own.values(), features]),
        answers=answers,
        controls=patients.means(table.controls),
        images=_images(names, by_row[:, usable], patients.of_row),
        own_signs=frozenset(table.signs),
        covariates=frozenset(table.covariates),
        sites=patients.sites,
    )


def _rows_by_patient(table: Table, features: Floats) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    names: dict[str, str] = {}
    copies: dict[tuple[bytes, bool], str] = {}
    for row, (patient, number) in enumerate(zip(table.patients, table.numbers, strict=True)):
        patient = f"row {number}" if is_blank(patient) else patient
        key = folded(patient)
        if len(np.unique(features[row])) >= _FINGERPRINT:
            key = copies.setdefault((features[row].tobytes(), table.positive[row]), key)
        members = groups.setdefault(names.setdefault(key, patient), [])
        if members and table.positive[members[0]] != table.positive[row]:
            raise DeclinedError(
                f"Rows {table.numbers[members[0]]} and {number} are one patient with two labels."
                " Keep one, or name the column that tells patients apart with --patient."
            )
        members.append(row)
    return groups


def _mean_by_patient(values: Floats, patient: Indices) -> Floats:
    totals, counts = np.zeros((2, patient.max() + 1, values.shape[1]))
    np.add.at(totals, patient, np.nan_to_num(values))
    np.add.at(counts, patient, ~np.isnan(values))
    return totals / np.where(counts, counts, np.nan)


def _summarise(term: Term, given: list[Value]) -> Value:
    """One value for a patient's rows: a flag seen on any, the commonest choice, the median."""
    known = [value for value in given if value is not None]
    if not known:
        return None
    if term.kind is Kind.FLAG:
        return any(known)
    if term.kind is Kind.CHOICE:
        return Counter(known).most_common(1)[0][0]
    return median_high(map(float, known))


def _inputs(answers: dict[str, list[Value]]) -> dict[str, list[Value]]:
    """The answers that models may use, in the vocabulary's order and with none twice."""
    inputs = {name: answers[name] for name in VOCABULARY if name in answers}
    inputs.pop(CONCLUSION.name, None)
    for flag, (choice, _) in DECIDED_BY.items():
        if flag in inputs and choice in inputs:
            del inputs[max(flag, choice, key=lambda name: inputs[name].count(None))]
    return inputs


def _columns(term: Term, given: list[Value]) -> Iterator[Column]:
    """Schuster's dichotomies of a term: each level, or each level with those above it."""
    levels = [level for level in term.choices if level in given]
    if term.ordered:
        for level in levels[1:]:
            yield Column(input=term.name, among=term.choices[term.choices.index(level) :])
    elif term.choices:
        # Of two levels, one says it all.
        for level in levels[1:] if len(levels) == 2 else levels:
            yield Column(input=term.name, among=(level,))
    else:
        for cut in term.cuts or (None,):
            yield Column(input=term.name, at_least=cut)


def _images(names: list[str], values: Floats, patient: Indices) -> Images | None:
    """The forest's features of each row, if any patient has several rows."""
    values = values[:, forest_features(names)]
    measured = ~np.isnan(values).all(axis=1)
    if len(set(patient[measured])) == measured.sum():
        return None
    return Images(values[measured], patient[measured])
