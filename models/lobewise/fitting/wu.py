"""Wu 2021: a random forest on texture features, by patient and by image."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from lobewise.diagnosis.model_file import MAX_TREE_DEPTH
from lobewise.fitting.classifier import Classifier, fit_classifier, seed_from
from lobewise.fitting.cohort import Cohort, Flags, Floats, Indices, filled, medians
from lobewise.fitting.logistic import Scaling
from lobewise.fitting.univariate import mann_whitney

TREES = 500


def fit_forest(
    values: Floats, positive: Flags, columns: Indices, rng: np.random.Generator
) -> Classifier:
    size = len(columns)
    scaling = Scaling(columns, medians(values[:, columns]), np.zeros(size), np.ones(size))
    forest = RandomForestClassifier(
        TREES,
        max_features="sqrt",
        max_depth=MAX_TREE_DEPTH,
        oob_score=True,
        random_state=seed_from(rng),
    )
    return fit_classifier(forest, values, positive, scaling)


def fit_models(cohort: Cohort, rows: Indices, rng: np.random.Generator) -> dict[str, Classifier]:
    forest = fit_forest(cohort.values[rows], cohort.positive[rows], cohort.texture, rng)
    return {"texture_forest": forest}


@dataclass(frozen=True)
class FeatureTest:
    name: str
    negative_quartiles: Floats
    positive_quartiles: Floats
    adjusted_p: float


def feature_tests(names: list[str], values: Floats, positive: Flags) -> list[FeatureTest]:
    """Mann-Whitney tests with Bonferroni's adjustment, the lowest p-value first."""
    values = filled(values, medians(values))
    p_values = mann_whitney(values, positive)
    low, high = (np.percentile(values[c], [25, 50, 75], axis=0).T for c in (~positive, positive))
    return [
        FeatureTest(names[i], low[i], high[i], min(float(p_values[i]) * len(names), 1))
        for i in np.argsort(p_values, kind="stable")
    ]


def permutation_importance(cohort: Cohort, rng: np.random.Generator) -> dict[int, float]:
    """For each texture and clinical column, the accuracy that a tree loses when it is shuffled.

    This is randomForest's measure: each tree is tried on the patients that it did not see.
    scikit-learn's permutation_importance would judge the forest on its own training patients.
    """
    columns = np.concatenate([cohort.texture, cohort.clinical])
    fitted = fit_forest(cohort.values, cohort.positive, columns, rng)
    inputs, forest = fitted.scaling(cohort.values).astype(np.float32), fitted.estimator
    loss = np.zeros(len(columns))
    for tree, drawn in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        unseen = np.bincount(drawn, minlength=len(cohort)) == 0
        if not unseen.any():
            continue
        trial, truth = inputs[unseen], cohort.positive[unseen]
        intact = (tree.tree_.predict(trial).argmax(axis=1) == truth).mean()
        for index in np.unique(tree.tree_.feature[tree.tree_.feature >= 0]):
            original = trial[:, index].copy()
            trial[:, index] = rng.permutation(original)
            loss[index] += intact - (tree.tree_.predict(trial).argmax(axis=1) == truth).mean()
            trial[:, index] = original
    return {int(columns[i]): float(loss[i] / TREES) for i in np.argsort(-loss, kind="stable")}
