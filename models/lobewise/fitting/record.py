"""A model's record: how its probabilities compare with what became of the patients.

`lobewise fit`, `lobewise validate` and the service all judge a model here. It needs numpy and
SciPy alone, and `curves.py` draws it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from lobewise.fitting.cohort import Flags, Floats
from lobewise.fitting.roc import Auc, estimate_auc, net_benefit

MAX_ROC_POINTS = 500
THRESHOLDS = np.arange(1, 96) / 100


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Roc(_Frozen):
    false_positive_rate: list[float]
    sensitivity: list[float]


class Calibration(_Frozen):
    """Up to ten groups of patients, from the lowest probabilities to the highest."""

    predicted: list[float]
    observed: list[float]
    patients: list[float]


class Decision(_Frozen):
    """The net benefit of acting from each threshold upwards, and of acting on everyone."""

    threshold: list[float]
    net_benefit: list[float]
    treat_all: list[float]


class Record(_Frozen):
    """The AUC and the curves are null unless each class has two patients or more."""

    patients: int
    positives: int
    negatives: int
    auc: float | None = None
    auc_interval: tuple[float, float] | None = Field(default=None, description="DeLong's, 95%.")
    mean_probability: float | None = None
    brier_score: float | None = None
    roc: Roc | None = None
    calibration: Calibration | None = None
    decision: Decision | None = None

    def figures(self) -> dict[str, Any]:
        """As JSON, without the curves."""
        return self.model_dump(mode="json", exclude={"roc", "calibration", "decision"})


def evaluate(positive: ArrayLike, probability: ArrayLike) -> Record:
    """The record of one probability for each patient, or of a row of them for each repeat.

    The caller sees to it that no patient comes twice, and that the model was fitted on none.
    """
    truth = np.asarray(positive, bool)
    repeats = np.atleast_2d(np.asarray(probability, float))
    if repeats.shape[1:] != truth.shape or not ((repeats >= 0) & (repeats <= 1)).all():
        raise ValueError("Each patient needs one outcome and one probability from 0 to 1.")
    positives, negatives = int(truth.sum()), int((~truth).sum())
    counts = Record(patients=len(truth), positives=positives, negatives=negatives)
    if min(positives, negatives) < 2:  # One patient has no variance, and so no interval.
        return counts
    area = estimate_auc(truth, repeats)
    pooled = np.tile(truth, len(repeats)), repeats.ravel()
    return counts.model_copy(
        update={
            "auc": area.auc,
            "auc_interval": (float(area.interval[0]), float(area.interval[1])),
            "mean_probability": float(repeats.mean()),
            "brier_score": float(((repeats - truth) ** 2).mean()),
            "roc": _roc(*pooled),
            "calibration": _calibration(*pooled, len(repeats)),
            "decision": Decision(
                threshold=THRESHOLDS.tolist(),
                net_benefit=net_benefit(truth, repeats, THRESHOLDS).tolist(),
                treat_all=net_benefit(truth, np.ones(len(truth)), THRESHOLDS).tolist(),
            ),
        }
    )


def evaluate_by(
    groups: Sequence[str], positive: ArrayLike, probability: ArrayLike
) -> dict[str, Record]:
    """A record for each group of patients, such as a hospital's, in alphabetical order."""
    names, truth, scores = np.array(groups, object), np.asarray(positive), np.asarray(probability)
    return {
        name: evaluate(truth[names == name], scores[..., names == name])
        for name in sorted(set(groups))
    }


@dataclass(frozen=True)
class BySite:
    """`within` compares only patients of one hospital, if any has two of each class."""

    pooled: Record
    within: Auc | None
    sites: dict[str, Record]

    @property
    def worst(self) -> str | None:
        """The hospital with the lowest AUC, which a large one can hide in `within`."""
        areas = {site: record.auc for site, record in self.sites.items() if record.auc is not None}
        return min(areas, key=areas.__getitem__, default=None)

    def as_json(self) -> dict[str, Any]:
        within = self.within and {"auc": self.within.auc, "auc_interval": self.within.interval}
        sites = {site: record.figures() for site, record in self.sites.items()}
        pooled = self.pooled.figures()
        return {"within_sites": within, "pooled": pooled, "worst": self.worst, "sites": sites}


def evaluate_sites(sites: Sequence[str], positive: Flags, probability: Floats) -> BySite:
    records, within = evaluate_by(sites, positive, probability), None
    if any(record.auc is not None for record in records.values()):
        strata = np.unique(sites, return_inverse=True)[1]
        within = estimate_auc(positive, probability, strata)
    return BySite(evaluate(positive, probability), within, records)


def _roc(positive: Flags, probability: Floats) -> Roc:
    cutoffs = np.r_[np.inf, np.unique(probability)[::-1]]
    kept = np.linspace(0, len(cutoffs) - 1, min(len(cutoffs), MAX_ROC_POINTS)).round().astype(int)
    false, true = (
        1 - np.sort(scores).searchsorted(cutoffs[kept]) / len(scores)
        for scores in (probability[~positive], probability[positive])
    )
    return Roc(false_positive_rate=false.tolist(), sensitivity=true.tolist())


def _calibration(positive: Flags, probability: Floats, repeats: int) -> Calibration:
    count = int(np.clip(len(positive) // repeats // 20, 3, 10))
    edges = np.quantile(probability, np.linspace(0, 1, count + 1)[1:-1])
    group = np.unique(edges.searchsorted(probability), return_inverse=True)[1]
    sizes = np.bincount(group)
    return Calibration(
        predicted=(np.bincount(group, probability) / sizes).tolist(),
        observed=(np.bincount(group, positive) / sizes).tolist(),
        patients=(sizes / repeats).tolist(),
    )
