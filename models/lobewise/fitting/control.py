"""Control of confounding: compare only patients who are alike in the columns named as controls."""

from dataclasses import replace

import numpy as np

from lobewise.diagnosis.model_file import Column
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Cohort, Floats, Indices
from lobewise.fitting.logistic import Logistic, Scaling, fit_logistic, independent
from lobewise.fitting.options import ControlBy

CALIPER = 0.2  # Of the propensity's standard deviation within the classes, in log-odds (Austin).
MAX_STRATA = 10
MIN_STRATUM = 15


def controls_only(cohort: Cohort) -> Cohort:
    """The same patients with nothing but their controls, for a model that sees no lung."""
    columns = tuple(Column(input=name) for name in cohort.controls)
    return replace(cohort, columns=columns, values=np.column_stack(list(cohort.controls.values())))


def fit_models(cohort: Cohort, rows: Indices, rng: np.random.Generator) -> dict[str, Logistic]:
    return {"controls_only": _fit_on_every_column(cohort, rows)}


def _fit_on_every_column(cohort: Cohort, rows: Indices) -> Logistic:
    values = cohort.values[rows]
    scaling = Scaling.z_scores(values, np.arange(values.shape[1]))
    return fit_logistic(values, cohort.positive[rows], scaling.only(independent(scaling(values))))


def controlled(cohort: Cohort, by: ControlBy) -> Cohort:
    """The cohort in strata of the propensity score, or cut down to pairs matched on it."""
    blind = controls_only(cohort)
    propensity = _fit_on_every_column(blind, np.arange(len(cohort))).log_odds(blind.values)
    if by is ControlBy.STRATA:
        count = int(np.clip(len(cohort) // MIN_STRATUM, 2, MAX_STRATA))
        edges = np.quantile(propensity, np.linspace(0, 1, count + 1)[1:-1])
        strata = edges.searchsorted(propensity)
        mixed = np.intersect1d(strata[cohort.positive], strata[~cohort.positive])
        if not mixed.size:
            raise DeclinedError("The controls separate the classes: no stratum holds both.")
        comparable = cohort.subset(np.flatnonzero(np.isin(strata, mixed)))
        comparable.require_both_classes("patients share a stratum with the other class")
        return replace(cohort, strata=strata)
    rows = _match(cohort, propensity)
    matched = replace(cohort.subset(rows), pairs=np.arange(len(rows)) // 2)
    matched.require_both_classes("patients could be matched on the controls")
    return matched


def _match(cohort: Cohort, propensity: Floats) -> Indices:
    """Rows two by two: each positive patient, closest first, takes the nearest negative left."""
    cases, others = np.flatnonzero(cohort.positive), np.flatnonzero(~cohort.positive)
    caliper = CALIPER * np.sqrt((propensity[cases].var() + propensity[others].var()) / 2)
    free = propensity[others]
    rows: list[int] = []
    for case in sorted(cases, key=lambda case: np.abs(free - propensity[case]).min()):
        nearest = np.abs(free - propensity[case]).argmin()
        if abs(free[nearest] - propensity[case]) <= caliper:
            rows += [int(case), int(others[nearest])]
            free[nearest] = np.inf
    return np.array(rows, np.intp)
