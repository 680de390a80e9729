"""Run each paper's method on a cohort, and gather what the files and the report need."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from lobewise.fitting import control, huang, schuster, wu
from lobewise.fitting.classifier import Fitted, Procedure
from lobewise.fitting.cohort import FOLDS, Cohort, Floats, Indices
from lobewise.fitting.options import FitOptions, Method
from lobewise.fitting.record import BySite, evaluate_sites
from lobewise.fitting.resampling import Bootstrap, HeldOut, Resampler
from lobewise.fitting.roc import Auc, Proportion, auc, classification, estimate_auc
from lobewise.fitting.sheet import listed
from lobewise.report.signs import CONCLUSION

STRONGLY_SUSPICIOUS = 5


@dataclass(frozen=True)
class Confounding:
    """A model's AUC without control, and that of the controls alone without and with it."""

    patients: int
    uncontrolled: Auc
    controls_uncontrolled: Auc
    controls: Auc


@dataclass(frozen=True)
class Performance:
    auc: Auc
    measures: dict[str, Proportion | None]


@dataclass(frozen=True)
class Validated:
    """A model fitted on the whole cohort, and how its method did on patients held out."""

    cohort: Cohort
    fitted: Fitted
    held_out: HeldOut
    performance: Performance
    apparent_auc: float
    bootstrap: Bootstrap | None
    confounding: Confounding | None
    by_site: BySite | None


@dataclass(frozen=True)
class ReaderComparison:
    """The reader, and each model with its DeLong p-value, on the patients with a conclusion."""

    patients: int
    reader: Performance
    models: dict[str, tuple[Auc, float]]


@dataclass
class Results:
    options: FitOptions
    notes: list[str]
    cohort: Cohort
    cohorts: dict[Method, Cohort] = field(default_factory=dict)
    models: dict[str, Validated] = field(default_factory=dict)
    selection: huang.Selection | None = None
    split: dict[str, Performance] = field(default_factory=dict)
    split_reader: ReaderComparison | None = None
    reader: ReaderComparison | None = None
    images: Performance | None = None
    importance: dict[int, float] = field(default_factory=dict)


def run_huang(results: Results, cohort: Cohort, resampler: Resampler) -> None:
    keep_best = results.options.reference
    cohort = _validate(
        results,
        Method.HUANG,
        cohort,
        resampler,
        partial(huang.fit_all, keep_best=keep_best),
        bootstrapped=partial(huang.fit_models, keep_best=keep_best),
    )
    if cohort.radiomics.size:
        everyone = np.arange(len(cohort))
        results.selection = huang.select_radscore(cohort, everyone, resampler.rng(), keep_best)


def run_schuster(results: Results, cohort: Cohort, resampler: Resampler) -> None:
    cohort = _validate(
        results, Method.SCHUSTER, cohort, resampler, schuster.fit_all, schuster.fit_models
    )
    rows, models = resampler.split(cohort, schuster.fit_all)
    scores = {name: model.predict(cohort.values[rows]) for name, model in models.items()}
    positive = cohort.positive[rows]
    results.split = {
        name: Performance(
            estimate_auc(positive, score), classification(positive, score >= schuster.CUTOFF)
        )
        for name, score in scores.items()
    }
    results.split_reader = _compare_with_reader(cohort, rows, scores)
    held_out = {name: results.models[name].held_out.probability for name in models}
    results.reader = _compare_with_reader(cohort, np.arange(len(cohort)), held_out)


def run_wu(results: Results, cohort: Cohort, resampler: Resampler) -> None:
    # One round of folds, as in the paper: a forest varies little between rounds, and is slow.
    cohort = _validate(results, Method.WU, cohort, resampler, wu.fit_models, None, repeats=1)
    results.importance = wu.permutation_importance(cohort, resampler.rng(4))
    if cohort.images:
        patient = cohort.images.patient
        held_out = resampler.cross_validate_images(cohort, "Wu: folds, by image")
        strata = None if cohort.strata is None else cohort.strata[patient]
        area = estimate_auc(cohort.positive[patient], held_out.probability, strata)
        measures = classification(cohort.positive[patient], held_out.called)
        results.images = Performance(area.by_patient(patient), measures)


def _validate(
    results: Results,
    method: Method,
    everyone: Cohort,
    resampler: Resampler,
    procedure: Procedure,
    bootstrapped: Procedure | None,
    repeats: int | None = None,
) -> Cohort:
    """Add a method's models to the results, and return the cohort that they were fitted on."""
    options, title = results.options, method.title()
    cohort = control.controlled(everyone, options.control_by) if everyone.controls else everyone
    repeats = repeats or options.repeats
    held_out = resampler.cross_validate(cohort, procedure, repeats, f"{title}: folds")
    fitted = procedure(cohort, np.arange(len(cohort)), resampler.rng())
    bootstraps = (
        resampler.bootstrap(cohort, bootstrapped, options.bootstraps, f"{title}: bootstraps")
        if bootstrapped
        else {}
    )
    by_site = _leave_sites_out(results, cohort, resampler, procedure, title) if cohort.sites else {}
    confounding = {}
    if everyone.controls:
        uncontrolled = (
            held_out
            if cohort.pairs is None
            else resampler.cross_validate(everyone, procedure, repeats, f"{title}: unmatched folds")
        )
        before, after = (_controls_auc(c, resampler, options.repeats) for c in (everyone, cohort))
        for name, result in uncontrolled.items():
            area = estimate_auc(everyone.positive, result.probability)
            confounding[name] = Confounding(len(everyone), area, before, after)
    for name, model in fitted.items():
        area = estimate_auc(cohort.positive, held_out[name].probability, cohort.strata)
        results.models[name] = Validated(
            cohort=cohort,
            fitted=model,
            held_out=held_out[name],
            performance=Performance(area, classification(cohort.positive, held_out[name].called)),
            apparent_auc=auc(cohort.positive, model.predict(cohort.values)),
            bootstrap=bootstraps.get(name),
            confounding=confounding.get(name),
            by_site=by_site.get(name),
        )
    results.cohorts[method] = cohort
    return cohort


def _leave_sites_out(
    results: Results, cohort: Cohort, resampler: Resampler, procedure: Procedure, title: str
) -> dict[str, BySite]:
    held_out = resampler.leave_sites_out(cohort, procedure, f"{title}: hospitals")
    sites = np.array(cohort.sites)
    scored = ~np.isnan(next(iter(held_out.values()), np.full(len(cohort), np.nan)))
    note = (
        f"Without these hospitals a class has under {FOLDS} patients, so they were never left out:"
        f" {listed(sorted(set(sites[~scored].tolist())))}."
    )
    if not scored.all() and note not in results.notes:
        results.notes.append(note)
    return {
        name: evaluate_sites(sites[scored].tolist(), cohort.positive[scored], probability[scored])
        for name, probability in held_out.items()
    }


def _controls_auc(cohort: Cohort, resampler: Resampler, repeats: int) -> Auc:
    blind = control.controls_only(cohort)
    quiet = Resampler(resampler.seed)
    (held_out,) = quiet.cross_validate(blind, control.fit_models, repeats, "").values()
    return estimate_auc(cohort.positive, held_out.probability, cohort.strata)


def _compare_with_reader(
    cohort: Cohort, rows: Indices, scores: dict[str, Floats]
) -> ReaderComparison | None:
    """`scores` holds each model's held-out probabilities for `rows`."""
    levels = np.array(cohort.answers.get(CONCLUSION.name, [None] * len(cohort)), float)[rows]
    read = ~np.isnan(levels)
    positive, levels = cohort.positive[rows][read], levels[read]
    if min(positive.sum(), (~positive).sum()) < FOLDS:
        return None
    reader = estimate_auc(positive, schuster.grouped_conclusion(levels))
    aucs = {name: estimate_auc(positive, score[..., read]) for name, score in scores.items()}
    return ReaderComparison(
        patients=len(levels),
        reader=Performance(reader, classification(positive, levels == STRONGLY_SUSPICIOUS)),
        models={name: (area, area.p_value_against(reader)) for name, area in aucs.items()},
    )
