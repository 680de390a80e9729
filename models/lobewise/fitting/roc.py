"""AUC with DeLong's intervals and tests, cut-offs, and the measures at a cut-off."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from lobewise.fitting.cohort import Flags, Floats, Indices

Z_95 = float(ndtri(0.975))


@dataclass(frozen=True)
class Auc:
    """An AUC and each patient's influence on it, from which DeLong's variances follow.

    `influence` has a row for each repeat. Repeats hold no new patients, so they do not narrow the
    interval: its variance is their mean variance.
    """

    auc: float
    influence: Floats
    positive: Flags

    @property
    def interval(self) -> tuple[float, float]:
        if self.auc in (0, 1):
            # DeLong's variance is then zero. This is the exact bound from disjoint pairs alone.
            bound = float(0.025 ** (1 / min(self.positive.sum(), (~self.positive).sum())))
            return (bound, 1.0) if self.auc else (0.0, 1 - bound)
        margin = Z_95 * _standard_error(self.influence, self.positive)
        return max(self.auc - margin, 0.0), min(self.auc + margin, 1.0)

    def p_value_against(self, other: "Auc") -> float:
        """DeLong's paired test, for two scores of the same patients."""
        error = _standard_error(self.influence - other.influence, self.positive)
        if error < 1e-12:
            return float(abs(self.auc - other.auc) < 1e-12)
        return float(2 * ndtr(-abs(self.auc - other.auc) / error))

    def by_patient(self, patient: Indices) -> "Auc":
        """The same AUC of images, with a variance that counts patients (Obuchowski 1997)."""
        positive = np.bincount(patient, self.positive) > 0
        influence = np.array([np.bincount(patient, row) for row in self.influence], float)
        return Auc(self.auc, influence, positive)


def _standard_error(influence: Floats, positive: Flags) -> float:
    variance = 0.0
    for members in (positive, ~positive):
        size = members.sum()
        variance += (influence[:, members] ** 2).sum(axis=1).mean() * size / max(size - 1, 1)
    return float(np.sqrt(variance))


def _count_below(scores: Floats, others: Floats) -> Floats:
    """How many of `others` lie below each score, a tie counting half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(scores, "left") + ordered.searchsorted(scores, "right")) / 2


def auc(positive: Flags, scores: Floats) -> float:
    """The area under the ROC curve; NaN when a class is missing."""
    pairs = positive.sum() * (~positive).sum()
    wins = _count_below(scores[positive], scores[~positive]).sum()
    return float(wins / pairs) if pairs else np.nan


def estimate_auc(positive: Flags, scores: Floats, strata: Indices | None = None) -> Auc:
    """The AUC of `scores`, or the mean AUC of its rows if it has one for each repeat.

    With `strata`, a positive patient is compared only with negative ones of the same stratum.
    """
    repeats = np.atleast_2d(scores)
    strata = np.zeros(len(positive), np.intp) if strata is None else strata
    wins, rivals = np.zeros(repeats.shape), np.zeros(len(positive))
    for stratum in np.unique(strata):
        cases, others = positive & (strata == stratum), ~positive & (strata == stratum)
        rivals[cases], rivals[others] = others.sum(), cases.sum()
        for row, won in zip(repeats, wins, strict=True):
            won[cases] = _count_below(row[cases], row[others])
            won[others] = _count_below(-row[others], -row[cases])
    pairs = rivals[positive].sum()
    areas = wins[:, positive].sum(axis=1, keepdims=True) / pairs
    return Auc(float(areas.mean()), (wins - areas * rivals) / pairs, positive)


def youden_cutoff(positive: Flags, scores: Floats) -> float:
    """The cut-off with the greatest sensitivity plus specificity, midway between two scores."""
    levels = np.unique(scores)
    if len(levels) < 2:
        return 0.5
    cutoffs = (levels[1:] + levels[:-1]) / 2
    specificity = _count_below(cutoffs, scores[~positive]) / (~positive).sum()
    missed = _count_below(cutoffs, scores[positive]) / positive.sum()
    return float(cutoffs[np.argmax(specificity - missed)])


@dataclass(frozen=True)
class Proportion:
    value: float
    interval: tuple[float, float]


def classification(positive: Flags, called: Flags) -> dict[str, Proportion | None]:
    """The measures of yes-or-no calls, with Wilson's intervals. Rows of `called` are repeats."""
    share = np.atleast_2d(called).mean(axis=0)
    true_positive, true_negative = share[positive].sum(), (1 - share[~positive]).sum()
    counts = {
        "sensitivity": (true_positive, positive.sum()),
        "specificity": (true_negative, (~positive).sum()),
        "positive_predictive_value": (true_positive, share.sum()),
        "negative_predictive_value": (true_negative, (1 - share).sum()),
        "accuracy": (true_positive + true_negative, len(positive)),
    }
    return {name: _proportion(right, total) for name, (right, total) in counts.items()}


def _proportion(count: float, total: float) -> Proportion | None:
    if not total:
        return None
    # Wilson's interval. The count may be a mean over rounds, which scipy's own does not take.
    share, pull = min(count / total, 1), Z_95**2 / total
    centre, half = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (1 + pull), 0, 1)
    return Proportion(float(count / total), (float(low), float(high)))


def net_benefit(positive: Flags, probabilities: Floats, thresholds: Floats) -> Floats:
    """A decision curve (Vickers 2006): true positives less false ones, weighted by the odds."""
    treated = (np.atleast_2d(probabilities)[..., None] >= thresholds).mean(axis=0)
    harm = treated[~positive].sum(axis=0) * thresholds / (1 - thresholds)
    return (treated[positive].sum(axis=0) - harm) / len(positive)
