"""What validation needs of a fitted model, and scikit-learn's classifiers in that shape."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from lobewise.fitting.cohort import Cohort, Flags, Floats, Indices
from lobewise.fitting.logistic import Scaling
from lobewise.fitting.roc import youden_cutoff


class Fitted(Protocol):
    @property
    def columns(self) -> Indices:
        """The cohort's columns that the model reads."""

    @property
    def cutoff(self) -> float: ...

    def predict(self, values: Floats) -> Floats:
        """The probability for each row, which holds all the cohort's columns."""


# A whole method, selection included. It may look at the given rows of the cohort and no others.
Procedure = Callable[[Cohort, Indices, np.random.Generator], Mapping[str, Fitted]]


@dataclass(frozen=True)
class Classifier:
    scaling: Scaling
    estimator: Any
    cutoff: float

    @property
    def columns(self) -> Indices:
        return self.scaling.columns

    def predict(self, values: Floats) -> Floats:
        return self.estimator.predict_proba(self.scaling(values))[:, 1]


def fit_classifier(estimator: Any, values: Floats, positive: Flags, scaling: Scaling) -> Classifier:
    """Fit, and set Youden's cut-off: for a forest, on its out-of-bag probabilities."""
    inputs = scaling(values)
    estimator.fit(inputs, positive)
    seen = getattr(estimator, "oob_decision_function_", None)
    seen = estimator.predict_proba(inputs) if seen is None else seen
    return Classifier(scaling, estimator, youden_cutoff(positive, seen[:, 1]))


def seed_from(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))
