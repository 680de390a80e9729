"""Fitted models as model files, and their validation as JSON."""

from collections import Counter
from typing import Any

import numpy as np

from lobewise.diagnosis.model_file import FORMAT, RADSCORE, ModelFile
from lobewise.fitting.classifier import Classifier
from lobewise.fitting.cohort import FOLDS, SMALL_CLASS, Cohort
from lobewise.fitting.columns import LEVEL_MARK
from lobewise.fitting.files import FIXED_FOLDER, REFIT_FOLDER
from lobewise.fitting.logistic import Logistic, Scaling
from lobewise.fitting.options import ControlBy, FitOptions
from lobewise.fitting.record import BySite
from lobewise.fitting.results import Performance, Results, Validated
from lobewise.fitting.roc import Auc
from lobewise.report.scores import SCORE_TITLES, Check, Validation
from lobewise.report.signs import VOCABULARY, Kind

VALIDATION_FORMAT = 1
_FREQUENCY_LEVELS = 20


def score_name(name: str) -> str:
    """The score that a model gives, which for the fixed form follows the folder's name."""
    return name.removeprefix(f"{FIXED_FOLDER}/")


def file_name(name: str) -> str:
    """Where a model lies in the output folder.

    The service loads only the top level. A refit of a published model stays out of it, since its
    cohort may be a few patients, or answer another question than the RT-PCR result.
    """
    return f"{REFIT_FOLDER}/{name}.json" if name.startswith("pcr_") else f"{name}.json"


def model_file(name: str, model: Validated, options: FitOptions) -> ModelFile | None:
    """The model's file, or None if it is only a comparison or has no inputs."""
    cohort, fitted = model.cohort, model.fitted
    if score_name(name) not in SCORE_TITLES:
        return None
    if isinstance(fitted, Logistic):
        body = _logistic(cohort, fitted)
    else:
        assert isinstance(fitted, Classifier)
        body = _trees(cohort, fitted)
    if not body["inputs"]:
        return None
    positives, negatives = cohort.counts
    return ModelFile.model_validate(
        {
            "format": FORMAT,
            "classes": cohort.classes,
            "cohort": {"name": options.cohort, "positives": positives, "negatives": negatives},
            "reference": options.reference,
            "accepts_suggested": options.reference,
            "triage": name.startswith(("pcr_", "tree_")) and _has_clear_lungs(cohort),
            "validation": _validation(model, options),
            "cutoff": _rounded(fitted.cutoff),
            **body,
        }
    )


def _rounded(number: float, digits: int = 10) -> float:
    return float(f"{number:.{digits}g}")


def _has_clear_lungs(cohort: Cohort) -> bool:
    """Whether the cohort shows what to make of a scan with no lesion."""
    unknown = [None] * len(cohort)
    names = ("ground_glass", "consolidation", "distribution", "extent", "predominant_pattern")
    rows = zip(*(cohort.answers.get(name, unknown) for name in names), strict=True)
    return sum(row[:2] == (False, False) or "none" in row for row in rows) >= FOLDS


def _inputs(cohort: Cohort, scaling: Scaling, z_scores: bool) -> dict[str, dict[str, Any]]:
    inputs = {}
    for at, index in enumerate(scaling.columns):
        name, values = cohort.columns[index].input, cohort.values[:, index]
        if name in VOCABULARY:
            inputs[name] = _describe_answers(cohort, name)
            continue
        scale = {"mean": scaling.mean[at], "deviation": scaling.deviation[at]} if z_scores else {}
        inputs[name] = {
            **{key: float(number) for key, number in scale.items()},
            "median": _rounded(scaling.fill[at]),
            "range": (_rounded(np.nanmin(values)), _rounded(np.nanmax(values))),
        }
    return inputs


def _describe_answers(cohort: Cohort, name: str) -> dict[str, Any]:
    known = [value for value in cohort.answers[name] if value is not None]
    if VOCABULARY[name].kind is not Kind.NUMBER:
        return {"frequencies": dict(sorted(Counter(str(v).lower() for v in known).items()))}
    numbers = np.sort(np.array(known, float))
    # Evenly spaced quantiles stand for the whole distribution.
    levels = (np.arange(_FREQUENCY_LEVELS) + 0.5) / _FREQUENCY_LEVELS
    typical = np.quantile(numbers, levels, method="nearest")
    return {
        "range": (float(numbers[0]), float(numbers[-1])),
        "frequencies": Counter(f"{number:g}" for number in typical),
    }


def _linear(cohort: Cohort, model: Logistic) -> dict[str, Any]:
    columns = [cohort.columns[index].model_dump() for index in model.scaling.columns]
    columns += [{"input": RADSCORE}] * bool(model.radscore)
    return {
        "intercept": _rounded(model.coefficients[0]),
        "terms": [
            column | {"coefficient": _rounded(coefficient)}
            for column, coefficient in zip(columns, model.coefficients[1:], strict=True)
        ],
    }


def _logistic(cohort: Cohort, model: Logistic) -> dict[str, Any]:
    is_radscore = bool(np.isin(model.scaling.columns, cohort.features).any())
    body = {
        "inputs": _inputs(cohort, model.scaling, z_scores=True),
        "radscore" if is_radscore else "logistic": _linear(cohort, model),
    }
    if model.radscore:
        body["inputs"] |= _inputs(cohort, model.radscore.scaling, z_scores=True)
        body["radscore"] = _linear(cohort, model.radscore)
    steps = []
    if "radscore" in body:
        steps.append("A feature enters as (value - mean) / deviation, its median filling a gap.")
    if len(model.columns) > np.isin(model.columns, cohort.features).sum():
        steps.append("A sign is 1 if present and 0 if absent; a clinical number enters as it is.")
    return body | {"preprocessing": " ".join(steps)}


def _trees(cohort: Cohort, model: Classifier) -> dict[str, Any]:
    trees = [tree.tree_ for tree in getattr(model.estimator, "estimators_", [model.estimator])]
    used = np.unique(np.concatenate([tree.feature[tree.feature >= 0] for tree in trees]))
    scaling = model.scaling.only(used)

    def node(tree: Any, at: int) -> Any:
        if tree.feature[at] < 0:
            probability = round(float(tree.value[at, 0, 1]), 4)
            return int(probability) if probability.is_integer() else probability
        return [
            int(used.searchsorted(tree.feature[at])),
            _rounded(tree.threshold[at], 7),  # scikit-learn compares in single precision.
            node(tree, tree.children_left[at]),
            node(tree, tree.children_right[at]),
        ]

    return {
        "preprocessing": "Inputs enter as they are, a feature's median filling a gap.",
        "inputs": _inputs(cohort, scaling, z_scores=False),
        "columns": [cohort.columns[index] for index in scaling.columns],
        "trees": [node(tree, 0) for tree in trees],
    }


def is_separated(model: Validated) -> bool:
    fitted = model.fitted
    if not isinstance(fitted, Logistic):
        return False
    return fitted.separated or bool(fitted.radscore and fitted.radscore.separated)


def describe_validation(model: Validated, options: FitOptions) -> str:
    repeats = len(model.held_out.probability)
    method = f"{FOLDS}-fold cross-validation by patient"
    method += (
        f", repeated {repeats} times" * (repeats > 1) + ", with all selection inside each fold"
    )
    if model.confounding:
        matched = options.control_by is ControlBy.MATCHING
        how = "on pairs matched by" if matched else "within strata of"
        names = dict.fromkeys(name.partition(LEVEL_MARK)[0] for name in model.cohort.controls)
        method += f", {how} {', '.join(names).replace('_', ' ')}"
    return method + "."


def _validation(model: Validated, options: FitOptions) -> Validation:
    area, notes = model.performance.auc, []
    if confounding := model.confounding:
        notes.append(
            f"Unadjusted for confounders, the AUC is {confounding.uncontrolled.auc:.2f}. The"
            f" confounders alone, with no lung, reach {confounding.controls_uncontrolled.auc:.2f}"
            f" unadjusted and {confounding.controls.auc:.2f} adjusted."
        )
    if elsewhere := _on_other_sites(model.by_site):
        notes.append(f"On hospitals left out of the fit, the AUC is {elsewhere[0].auc:.2f}.")
    if area.interval[0] <= 0.5:
        notes.append("In validation this model was not clearly better than chance.")
    if min(model.cohort.counts) < SMALL_CLASS:
        notes.append(f"One class had fewer than {SMALL_CLASS} patients.")
    return Validation(
        method=describe_validation(model, options),
        auc=round(area.auc, 4),
        auc_interval=(round(area.interval[0], 4), round(area.interval[1], 4)),
        notes=(*notes, *options.notes),
        other_checks=elsewhere,
    )


def _on_other_sites(by_site: BySite | None) -> tuple[Check, ...]:
    area = (by_site.within or by_site.pooled) if by_site else None
    if area is None or area.auc is None:
        return ()
    interval = area.interval if isinstance(area, Auc) else area.auc_interval
    return (
        Check(
            method="Leaving out one hospital at a time.",
            auc=round(area.auc, 4),
            auc_interval=interval and (round(interval[0], 4), round(interval[1], 4)),
        ),
    )


def _area(area: Auc) -> dict[str, Any]:
    return {"auc": area.auc, "auc_interval": list(area.interval)}


def _performance(performance: Performance) -> dict[str, Any]:
    figures = _area(performance.auc)
    for name, measure in performance.measures.items():
        figures[name] = measure and measure.value
        figures[f"{name}_interval"] = measure and list(measure.interval)
    return figures


def _summary(model: Validated, file: str | None, options: FitOptions) -> dict[str, Any]:
    cohort = model.cohort
    summary = _performance(model.performance) | {
        "method": describe_validation(model, options),
        "positives": cohort.counts[0],
        "negatives": cohort.counts[1],
        "apparent_auc": model.apparent_auc,
        "cutoff": model.fitted.cutoff,
        "separated": is_separated(model),
        "file": file,
    }
    if bootstrap := model.bootstrap:
        summary["bootstrap"] = {
            "count": bootstrap.count,
            "training_auc": bootstrap.training_auc,
            "out_of_bag_auc": bootstrap.out_of_bag_auc,
            "optimism": bootstrap.optimism,
            "corrected_auc": model.apparent_auc - bootstrap.optimism,
            "selection_frequency": {
                cohort.columns[index].label: bootstrap.frequency.get(int(index), 0.0)
                for index in model.fitted.columns
            },
        }
    if model.by_site:
        summary["leave_one_site_out"] = model.by_site.as_json()
    if confounding := model.confounding:
        summary["uncontrolled"] = _area(confounding.uncontrolled)
        summary["controls_only"] = _area(confounding.controls)
        summary["controls_only_uncontrolled"] = _area(confounding.controls_uncontrolled)
    return summary


def validation_json(results: Results, files: dict[str, ModelFile]) -> dict[str, dict[str, Any]]:
    """An entry for each score. Huang's comparisons lie within that of his fullest model."""
    summaries = {
        name: _summary(model, file_name(name) if name in files else None, results.options)
        for name, model in results.models.items()
    }
    entries = {
        name: summaries[name] | {"format": VALIDATION_FORMAT, "inputs": []}
        for name in SCORE_TITLES
        if name in summaries
    }
    for name, entry in entries.items():
        if name in files:
            entry["inputs"] = list(files[name].inputs)
        if name in results.split:
            entry["split_80_20"] = _performance(results.split[name])
        if results.reader and name in results.reader.models:
            reader = _performance(results.reader.reader)
            entry["reader"] = reader | {"delong_p": results.reader.models[name][1]}
    if results.images:
        entries["texture_forest"]["by_image"] = _performance(results.images)
    if comparisons := {name: s for name, s in summaries.items() if name not in SCORE_TITLES}:
        entries["combined" if "combined" in entries else "signs_only"]["comparisons"] = comparisons
    return entries
