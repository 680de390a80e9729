"""Huang's filters for radiomics features, each on z-scores with no gaps."""

from dataclasses import dataclass

import numpy as np

from lobewise.fitting.cohort import Flags, Floats, Indices
from lobewise.fitting.kernels import lasso_path
from lobewise.fitting.logistic import with_intercept
from lobewise.fitting.roc import auc

CORRELATION_LIMIT = 0.7
MRMR_COUNT = 20
LAMBDA_COUNT = 40
_BLOCK = 2048  # Rows of the correlation matrix held at once.


def varying(scores: Floats) -> Indices:
    """The columns that pass caret's nearZeroVar.

    A column fails if it is constant, or if at most 10% of its values are distinct and the
    commonest is over 19 times as frequent as the next.
    """
    distinct = 1 + np.count_nonzero(np.diff(np.sort(scores, axis=0), axis=0), axis=0)
    kept = distinct > 1
    for index in np.flatnonzero(kept & (distinct <= 0.1 * len(scores))):
        second, first = np.sort(np.unique_counts(scores[:, index]).counts)[-2:]
        kept[index] = first <= 19 * second
    return np.flatnonzero(kept)


def uncorrelated(scores: Floats) -> Indices:
    """Columns of which no two correlate above the limit.

    As in caret's findCorrelation, the one that correlates more with all the rest gives way.
    """
    unit = (scores / np.sqrt(len(scores) - 1)).astype(np.float32)
    size = unit.shape[1]
    clashes, overall = np.empty((size, size), bool), np.empty(size)
    for start in range(0, size, _BLOCK):
        block = unit[:, start : start + _BLOCK].T @ unit
        np.abs(block, out=block)
        clashes[start : start + _BLOCK] = block > CORRELATION_LIMIT
        overall[start : start + _BLOCK] = block.sum(axis=1)
    np.fill_diagonal(clashes, False)
    kept = np.ones(size, bool)
    contested = np.flatnonzero(clashes.any(axis=1))
    for index in contested[np.argsort(overall[contested], kind="stable")]:
        if kept[index]:
            kept &= ~clashes[index]
    return np.flatnonzero(kept)


def mrmr(scores: Floats, positive: Flags) -> Indices:
    """Pick, one by one, the column with the most relevance less mean redundancy.

    As in the mRMRe package, mutual information is -ln(1 - r^2) / 2 for a correlation r.
    """

    def information(other: Floats) -> Floats:
        correlation = scores.T @ other / (len(scores) - 1)
        return -np.log1p(-np.minimum(correlation**2, 1 - 1e-12)) / 2

    relevance = information((positive - positive.mean()) / positive.std(ddof=1))
    redundancy = np.zeros_like(relevance)
    chosen: list[int] = []
    while len(chosen) < min(MRMR_COUNT, len(relevance)):
        merit = relevance - redundancy / max(len(chosen), 1)
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        redundancy += information(scores[:, chosen[-1]])
    return np.array(chosen, np.intp)


@dataclass(frozen=True)
class Lasso:
    """Coefficients by lambda, each fold's AUC by lambda, and the index of the best lambda."""

    lambdas: Floats
    path: Floats
    fold_aucs: Floats
    best: int

    @property
    def chosen(self) -> Indices:
        return np.flatnonzero(self.path[self.best])


def lasso(scores: Floats, positive: Flags, folds: Indices) -> Lasso:
    """The LASSO at the largest lambda that gives the highest mean AUC over the folds."""
    design, outcome = with_intercept(scores), positive.astype(float)
    # At this lambda the first coefficient leaves zero, so the path starts just below it.
    entry = max(np.abs(scores.T @ (outcome - outcome.mean())).max() / len(outcome), 1e-9)
    lambdas = entry * np.geomspace(0.95, 0.01, LAMBDA_COUNT)
    fold_aucs = np.full((folds.max() + 1, LAMBDA_COUNT), 0.5)
    for fold in range(len(fold_aucs)):
        test = folds == fold
        if all(0 < positive[part].sum() < part.sum() for part in (test, ~test)):
            held_out = design[test] @ lasso_path(design[~test], outcome[~test], lambdas).T
            fold_aucs[fold] = [auc(positive[test], column) for column in held_out.T]
    path = lasso_path(design, outcome, lambdas)[:, 1:]
    return Lasso(lambdas, path, fold_aucs, int(fold_aucs.mean(axis=0).round(9).argmax()))
