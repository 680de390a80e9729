"""Huang 2021: the Radscore, the CT signs model and the combined model."""

from dataclasses import dataclass

import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from lobewise.fitting.classifier import Fitted, fit_classifier, seed_from
from lobewise.fitting.cohort import Cohort, Flags, Floats, Indices, assign_folds
from lobewise.fitting.logistic import (
    Logistic,
    Scaling,
    fit_logistic,
    independent,
    likelihood_ratio_test,
    model_inputs,
    stepwise,
)
from lobewise.fitting.selection import Lasso, lasso, mrmr, uncorrelated, varying
from lobewise.fitting.univariate import SIGNIFICANT, associations, mann_whitney

# The paper's Figure 7.
FIXED_FEATURES = (
    "lbp-3D-k_ngtdm_Contrast",
    "lbp-3D-k_ngtdm_Strength",
    "lbp-3D-m2_glszm_SmallAreaEmphasis",
    "wavelet-LLH_ngtdm_Contrast",
    "wavelet-HLL_firstorder_Mean",
    "lbp-3D-m2_glszm_ZoneVariance",
    "wavelet-LHL_gldm_DependenceEntropy",
)
FIXED_SIGNS = ("distribution", "ground_glass", "intralobular_reticulation", "halo")


@dataclass(frozen=True)
class Selection:
    """The Radscore, how many features were left after each step, and the LASSO on its columns."""

    radscore: Logistic
    counts: dict[str, int]
    lasso: Lasso | None
    lasso_columns: Indices


def select_radscore(
    cohort: Cohort, rows: Indices, rng: np.random.Generator, keep_best: bool
) -> Selection:
    values, positive = cohort.values[rows], cohort.positive[rows]
    scaling = Scaling.z_scores(values, cohort.radiomics)
    scores = scaling(values)
    left = np.arange(scores.shape[1])
    counts = {"Features": len(left)}

    def narrow(step: str, chosen: Indices | list[int]) -> Indices:
        counts[step] = len(chosen)
        return left[np.asarray(chosen, np.intp)]

    left = narrow("Near-zero variance", varying(scores))
    left = narrow("Correlation", uncorrelated(scores[:, left]))
    p_values = mann_whitney(scores[:, left], positive) if left.size else np.empty(0)
    left = narrow("Mann-Whitney", _significant(p_values, keep_best))
    left = narrow("mRMR", mrmr(scores[:, left], positive))
    path, lasso_columns = None, scaling.columns[left]
    if left.size:
        path = lasso(scores[:, left], positive, assign_folds(cohort, rows, rng))
        left = narrow("LASSO", path.chosen)
        survivors = stepwise(scores[:, left], positive)
        left = narrow("Backward AIC", survivors or [0] * (keep_best and left.size > 0))
    radscore = fit_logistic(values, positive, scaling.only(left))
    return Selection(radscore, counts, path, lasso_columns)


def _significant(p_values: Floats, keep_best: bool) -> Indices:
    """The significant ones, best first; on request the best even if it is not."""
    count = max(int((p_values < SIGNIFICANT).sum()), keep_best)
    return np.argsort(p_values, kind="stable")[:count]


def _screen_signs(values: Floats, positive: Flags, columns: Indices, keep_best: bool) -> Scaling:
    """Chi-square or Fisher, then univariate logistic regression."""
    columns = columns[_significant(associations(values[:, columns], positive), keep_best)]
    p_values = np.array([likelihood_ratio_test(values[:, index], positive) for index in columns])
    return Scaling.unchanged(values, columns[_significant(p_values, keep_best)])


def _backward(
    values: Floats, positive: Flags, signs: Scaling, radscore: Logistic | None, keep_best: bool
) -> Logistic:
    inputs = model_inputs(values, signs, radscore)
    last = len(signs.columns)  # The Radscore's place.
    keep = [i for i in dict.fromkeys((last, 0)) if keep_best and i < inputs.shape[1]]
    chosen = stepwise(inputs, positive, keep)
    kept_signs = signs.only([index for index in chosen if index < last])
    return fit_logistic(values, positive, kept_signs, radscore if last in chosen else None)


def fit_models(
    cohort: Cohort, rows: Indices, rng: np.random.Generator, keep_best: bool = False
) -> dict[str, Logistic]:
    """The paper's three models. With `keep_best`, none loses the Radscore or its best sign."""
    values, positive = cohort.values[rows], cohort.positive[rows]
    signs = _screen_signs(values, positive, cohort.signs, keep_best)
    models = {}
    if cohort.radiomics.size:
        radscore = select_radscore(cohort, rows, rng, keep_best).radscore
        models["combined"] = _backward(values, positive, signs, radscore, keep_best)
        models["radiomics_only"] = radscore
    if cohort.signs.size:
        models["signs_only"] = _backward(values, positive, signs, None, keep_best)
    return models


def missing_from_fixed_form(cohort: Cohort) -> list[str]:
    present = {column.input for column in cohort.columns}
    return [name for name in (*FIXED_FEATURES, *FIXED_SIGNS) if name not in present]


def fit_fixed_form(cohort: Cohort, rows: Indices) -> dict[str, Logistic]:
    """The paper's own seven features and four signs, with new coefficients and no selection."""
    values, positive = cohort.values[rows], cohort.positive[rows]
    # Central is the paper's baseline for the distribution.
    names = ["" if column.among == ("central",) else column.input for column in cohort.columns]
    features = Scaling.z_scores(values, np.flatnonzero(np.isin(names, FIXED_FEATURES)))
    signs = Scaling.unchanged(values, np.flatnonzero(np.isin(names, FIXED_SIGNS)))
    features, signs = (part.only(independent(part(values))) for part in (features, signs))
    radscore = fit_logistic(values, positive, features)
    return {
        "huang_fixed/combined": fit_logistic(values, positive, signs, radscore),
        "huang_fixed/radiomics_only": radscore,
        "huang_fixed/signs_only": fit_logistic(values, positive, signs),
    }


def fit_all(
    cohort: Cohort, rows: Indices, rng: np.random.Generator, keep_best: bool = False
) -> dict[str, Fitted]:
    """The three models, the fixed form if the cohort allows, and the three other classifiers."""
    logistic = fit_models(cohort, rows, rng, keep_best)
    models: dict[str, Fitted] = dict(logistic)
    if not missing_from_fixed_form(cohort):
        models |= fit_fixed_form(cohort, rows)
    values, positive = cohort.values[rows], cohort.positive[rows]
    fullest = next(iter(logistic.values()))
    rivals = {
        "naive_bayes": GaussianNB(var_smoothing=1e-3),
        "nearest_neighbours": KNeighborsClassifier(5),
        "decision_tree": DecisionTreeClassifier(min_samples_leaf=3, random_state=seed_from(rng)),
    }
    scaling = Scaling.z_scores(values, fullest.columns)
    for name, estimator in rivals.items():
        # With no inputs selected, every classifier is the prevalence, as the logistic model is.
        models[name] = (
            fit_classifier(estimator, values, positive, scaling)
            if scaling.columns.size
            else fullest
        )
    return models
