"""report.html: one self-contained page on a fit."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice
from math import exp
from typing import Any

import numpy as np
from scipy.special import ndtr

from lobewise.diagnosis.model_file import ModelFile
from lobewise.fitting import diagrams, export, figures, huang, wu
from lobewise.fitting.cohort import Cohort
from lobewise.fitting.curves import curves
from lobewise.fitting.files import FIXED_FOLDER
from lobewise.fitting.logistic import Logistic
from lobewise.fitting.options import Method
from lobewise.fitting.record import evaluate
from lobewise.fitting.results import Results, Validated
from lobewise.fitting.roc import Z_95
from lobewise.fitting.templates import render, title
from lobewise.fitting.univariate import association, contingency_test, is_binary
from lobewise.report.scores import SCORE_TITLES
from lobewise.report.signs import VOCABULARY

LISTED = 25
_SCORES = {
    Method.HUANG: ("combined", "radiomics_only", "signs_only"),
    Method.SCHUSTER: ("pcr_radiological", "pcr_clinical", "tree_radiological", "tree_clinical"),
    Method.WU: ("texture_forest",),
}


def render_page(results: Results, files: Mapping[str, ModelFile]) -> str:
    scores = {name: results.models[name] for name in SCORE_TITLES if name in results.models}
    sections = {method: _section(results, files, method) for method in results.cohorts}
    return render(
        "fitting/report.html.j2",
        results=results,
        scores=scores,
        validation=export.describe_validation(next(iter(results.models.values())), results.options),
        comparisons={n: model for n, model in results.models.items() if n not in SCORE_TITLES},
        delong=list(_delong(scores)),
        variables=list(_variables(results.cohort)),
        huang=sections.get(Method.HUANG),
        schuster=sections.get(Method.SCHUSTER),
        wu=sections.get(Method.WU),
        by_site={name: model.by_site for name, model in scores.items() if model.by_site},
        curves=curves,
        lasso=results.selection and results.selection.lasso,
        lasso_path=figures.lasso_path,
        fixed_form_lacks=huang.missing_from_fixed_form(results.cohort),
        **_texture(results),
    )


def _delong(scores: Mapping[str, Validated]) -> Iterator[tuple[str, str, float, float]]:
    """The pairs that the papers compare, and the forest with the Radscore."""
    groups = (_SCORES[Method.HUANG] + _SCORES[Method.WU], _SCORES[Method.SCHUSTER])
    for group in groups:
        for first, second in combinations([name for name in group if name in scores], 2):
            if scores[first].cohort.patients == scores[second].cohort.patients:
                a, b = scores[first].performance.auc, scores[second].performance.auc
                yield first, second, a.auc - b.auc, a.p_value_against(b)


def _variables(cohort: Cohort) -> Iterator[tuple[str, str, str, float, str]]:
    """Each sign and clinical value in the positive and the negative class, with its test."""
    classes = cohort.positive, ~cohort.positive
    tested = set()
    for index in (*cohort.signs, *cohort.clinical):
        column, values = cohort.columns[index], cohort.values[:, index]
        term = VOCABULARY.get(column.input)
        if term and term.name not in tested and len(set(cohort.answers[term.name]) - {None}) > 2:
            tested.add(term.name)
            if term.choices:
                given = np.array(cohort.answers[term.name], object)
                counts = [tuple(int((given[c] == v).sum()) for v in term.choices) for c in classes]
                yield f"{term.label}, all levels", "", "", *contingency_test(*counts)
        cells = []
        for known in (values[members & ~np.isnan(values)] for members in classes):
            if not known.size:
                cells.append("unknown")
            elif is_binary(values):
                cells.append(f"{known.sum():.0f}/{known.size} ({known.mean():.0%})")
            else:
                cells.append(_quartiles(np.percentile(known, [25, 50, 75])))
        yield column.label, cells[0], cells[1], *association(values, cohort.positive)


def _quartiles(quartiles: Any) -> str:
    return "{1:.4g} [{0:.4g}, {2:.4g}]".format(*quartiles)


@dataclass(frozen=True)
class _Coefficient:
    label: str
    value: float
    odds_ratio: str
    p: float
    frequency: float | None


def _coefficients(model: Validated, fitted: Logistic) -> list[_Coefficient]:
    labels = [model.cohort.columns[index].label for index in fitted.scaling.columns]
    frequencies = [
        model.bootstrap.frequency.get(int(index), 0) if model.bootstrap else None
        for index in fitted.scaling.columns
    ]
    rows = []
    for label, frequency, value, error in zip(
        ["Intercept", *labels, "Radscore"],
        [None, *frequencies, None],
        fitted.coefficients,
        fitted.errors,
        strict=False,  # Not every model has a Radscore.
    ):
        ratio, low, high = (exp(min(value + z * error, 700)) for z in (0, -Z_95, Z_95))
        odds_ratio = f"{ratio:.3g} ({low:.3g}\N{EN DASH}{high:.3g})"
        rows.append(
            _Coefficient(label, value, odds_ratio, 2 * ndtr(-abs(value / error)), frequency)
        )
    return rows


def _section(results: Results, files: Mapping[str, ModelFile], method: Method) -> dict[str, Any]:
    names = [name for name in _SCORES[method] if name in results.models]
    titled = {title(name): results.models[name] for name in names}
    if method is Method.HUANG:
        names += [name for name in files if name.startswith(FIXED_FOLDER)]
    details = []
    for name in filter(files.__contains__, names):
        model, file = results.models[name], files[name]
        detail: dict[str, Any] = {"name": name, "model": model, "separated": False}
        if isinstance(model.fitted, Logistic):
            detail["coefficients"] = _coefficients(model, model.fitted)
            detail["separated"] = model.fitted.separated
            detail["nomogram"] = diagrams.nomogram(model.cohort, model.fitted)
            if model.bootstrap and model.bootstrap.frequency and name != "combined":
                detail["frequencies"] = _frequency_bars(model, model.bootstrap.frequency)
        elif len(file.trees) == 1:
            detail["tree"] = diagrams.tree(file)
        else:
            continue
        details.append(detail)
    return {
        "cohort": results.cohorts[method],
        "curves": curves(
            {
                label: evaluate(model.cohort.positive, model.held_out.probability)
                for label, model in titled.items()
            }
        ),
        "risk_bars": figures.risk_bars(titled),
        "details": details,
    }


def _frequency_bars(model: Validated, frequency: dict[int, float]) -> str:
    rows = [
        (model.cohort.columns[index].label, share, index in model.fitted.columns)
        for index, share in islice(frequency.items(), 15)
    ]
    return figures.bars(rows, "Selected in the bootstraps", "Share (orange: in the final model)")


def _texture(results: Results) -> dict[str, Any]:
    cohort = results.cohorts.get(Method.WU)
    if cohort is None:
        return {}
    names = [cohort.columns[index].input for index in cohort.texture]
    tests = wu.feature_tests(names, cohort.values[:, cohort.texture], cohort.positive)
    by_image = {}
    if images := cohort.images:
        image_tests = wu.feature_tests(names, images.values, cohort.positive[images.patient])
        by_image = {test.name: test.adjusted_p for test in image_tests}
    rows = [
        (cohort.columns[index].label, loss, index in cohort.clinical)
        for rank, (index, loss) in enumerate(results.importance.items())
        if rank < LISTED or index in cohort.clinical
    ]
    return {
        "texture_count": len(tests),
        "texture_tests": tests[:LISTED],
        "texture_p_by_image": by_image,
        "quartiles": _quartiles,
        "importance": figures.bars(
            rows, "Permutation importance", "Out-of-bag accuracy lost (orange: clinical)"
        ),
    }
