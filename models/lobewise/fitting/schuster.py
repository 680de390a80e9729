"""Schuster 2021: stepwise logistic regression and a pruned tree, with and without symptoms."""

from dataclasses import replace

import numpy as np
from scipy import stats
from scipy.special import stdtr
from sklearn.tree import DecisionTreeClassifier

from lobewise.fitting.classifier import Classifier, Fitted
from lobewise.fitting.cohort import Cohort, Floats, Indices, assign_folds, medians
from lobewise.fitting.columns import LEVEL_MARK
from lobewise.fitting.logistic import Logistic, Scaling, fit_logistic, stepwise
from lobewise.fitting.univariate import SIGNIFICANT, associations
from lobewise.report.signs import VOCABULARY

CUTOFF = 0.5
MIN_LEAF = 3
MAX_DEPTH = 30  # rpart's
MAX_COMPLEXITIES = 12


def screen(cohort: Cohort, rows: Indices) -> dict[str, Scaling]:
    """The variables that enter the radiological models and the clinical ones.

    They are significant alone; and of two that describe one finding and correlate significantly,
    only the one with the lower p-value stays.
    """
    values = cohort.values[rows]
    columns = np.concatenate([cohort.signs, cohort.clinical])
    p_values = associations(values[:, columns], cohort.positive[rows])
    kept: list[int] = []
    for index in columns[np.argsort(p_values, kind="stable")[: (p_values < SIGNIFICANT).sum()]]:
        kin = [other for other in kept if _family(cohort, other) == _family(cohort, index)]
        if all(spearman_p(values[:, index], values[:, other]) >= SIGNIFICANT for other in kin):
            kept.append(index)
    chosen = np.array(kept, np.intp)
    sets = {}
    if cohort.signs.size:
        sets["radiological"] = Scaling.unchanged(values, chosen[np.isin(chosen, cohort.signs)])
    if cohort.clinical.size:
        sets["clinical"] = Scaling.unchanged(values, chosen)
    return sets


def _family(cohort: Cohort, index: int) -> str:
    name = cohort.columns[index].input
    term = VOCABULARY.get(name)
    return (term.family or name) if term else name.partition(LEVEL_MARK)[0]


def spearman_p(first: Floats, second: Floats) -> float:
    known = ~np.isnan(first + second)
    if known.sum() < 3 or np.ptp(first[known]) == 0 or np.ptp(second[known]) == 0:
        return 1.0
    rho = np.corrcoef(stats.rankdata([first[known], second[known]], axis=1))[0, 1]
    freedom = known.sum() - 2
    return float(2 * stdtr(freedom, -abs(rho) * np.sqrt(freedom / max(1 - rho**2, 1e-15))))


def fit_models(cohort: Cohort, rows: Indices, rng: np.random.Generator) -> dict[str, Logistic]:
    values, positive = cohort.values[rows], cohort.positive[rows]
    models = {}
    for name, scaling in screen(cohort, rows).items():
        chosen = stepwise(scaling(values), positive, both_directions=True)
        models[f"pcr_{name}"] = fit_logistic(values, positive, scaling.only(chosen), cutoff=CUTOFF)
    return models


def fit_all(cohort: Cohort, rows: Indices, rng: np.random.Generator) -> dict[str, Fitted]:
    models: dict[str, Fitted] = dict(fit_models(cohort, rows, rng))
    for name, scaling in screen(cohort, rows).items():
        models[f"tree_{name}"] = (
            _fit_tree(cohort, rows, scaling, rng) if scaling.columns.size else models[f"pcr_{name}"]
        )
    return models


def _fit_tree(
    cohort: Cohort, rows: Indices, scaling: Scaling, rng: np.random.Generator
) -> Classifier:
    """CART by Gini, pruned to the complexity with the fewest cross-validated errors."""
    values, positive = cohort.values[rows], cohort.positive[rows]
    # A frequency in place of an unknown sign would give the tree a third value to split on.
    typical = medians(values[:, scaling.columns])
    scaling = replace(scaling, fill=np.where(typical == 0.5, 0, typical))
    inputs = scaling(values)

    def cart(complexity: float) -> DecisionTreeClassifier:
        return DecisionTreeClassifier(
            min_samples_leaf=MIN_LEAF, max_depth=MAX_DEPTH, ccp_alpha=complexity, random_state=0
        )

    # As in rpart, each subtree is tried at the geometric mean of the complexities that bound it.
    bounds = np.unique(cart(0).cost_complexity_pruning_path(inputs, positive).ccp_alphas.clip(0))
    complexities = [2 * bounds[-1], *np.sqrt(bounds[1:] * bounds[:-1])[::-1]][:MAX_COMPLEXITIES]
    folds = assign_folds(cohort, rows, rng)
    tests = [folds == fold for fold in range(folds.max() + 1)]

    def errors(complexity: float) -> int:
        calls = (cart(complexity).fit(inputs[~t], positive[~t]).predict(inputs[t]) for t in tests)
        return sum(int((call != positive[t]).sum()) for call, t in zip(calls, tests, strict=True))

    return Classifier(scaling, cart(min(complexities, key=errors)).fit(inputs, positive), CUTOFF)


def grouped_conclusion(levels: Floats) -> Floats:
    """The reader's conclusion as the paper ranks it: levels 1 to 3 together, then 4, then 5."""
    return np.maximum(levels, 3)
