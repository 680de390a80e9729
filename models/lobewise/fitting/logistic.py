"""Logistic models: stepwise selection by AIC, and a final fit that survives separation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, expit

from lobewise.fitting.cohort import Flags, Floats, Indices, filled, means, medians
from lobewise.fitting.kernels import maximum_likelihood
from lobewise.fitting.roc import youden_cutoff


@dataclass(frozen=True)
class Scaling:
    """Some of a cohort's columns, and how their values reach a model."""

    columns: Indices
    fill: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def z_scores(cls, values: Floats, columns: Indices) -> "Scaling":
        """Huang's preparation of features: the median for a gap, then the z-score."""
        fill = medians(values[:, columns])
        complete = filled(values[:, columns], fill)
        deviation = complete.std(axis=0, ddof=1)
        varies = (np.ptp(complete, axis=0) > 0) & (deviation > 1e-30)
        return cls(columns, fill, complete.mean(axis=0), np.where(varies, deviation, 1))

    @classmethod
    def unchanged(cls, values: Floats, columns: Indices) -> "Scaling":
        """Signs as they are. An unknown one counts as its frequency, not as absent."""
        size = len(columns)
        return cls(columns, means(values[:, columns]), np.zeros(size), np.ones(size))

    def __call__(self, values: Floats) -> Floats:
        return (filled(values[:, self.columns], self.fill) - self.mean) / self.deviation

    def only(self, chosen: Sequence[int] | Indices) -> "Scaling":
        at = np.asarray(chosen, np.intp)
        return Scaling(self.columns[at], self.fill[at], self.mean[at], self.deviation[at])


@dataclass(frozen=True)
class Logistic:
    """Coefficients for the intercept, the scaled columns and, last, the Radscore if it has one."""

    scaling: Scaling
    radscore: "Logistic | None"
    coefficients: Floats
    errors: Floats
    separated: bool
    cutoff: float

    @property
    def columns(self) -> Indices:
        own = self.scaling.columns
        return np.concatenate([own, self.radscore.columns]) if self.radscore else own

    def inputs(self, values: Floats) -> Floats:
        return model_inputs(values, self.scaling, self.radscore)

    def log_odds(self, values: Floats) -> Floats:
        return with_intercept(self.inputs(values)) @ self.coefficients

    def predict(self, values: Floats) -> Floats:
        return expit(self.log_odds(values))


def model_inputs(values: Floats, scaling: Scaling, radscore: Logistic | None) -> Floats:
    scaled = scaling(values)
    return np.column_stack([scaled, radscore.log_odds(values)]) if radscore else scaled


def with_intercept(inputs: Floats) -> Floats:
    design = np.ones((len(inputs), inputs.shape[1] + 1))
    design[:, 1:] = inputs
    return design


def fit_logistic(
    values: Floats,
    positive: Flags,
    scaling: Scaling,
    radscore: Logistic | None = None,
    cutoff: float | None = None,
) -> Logistic:
    """Fit by maximum likelihood, or by Firth's method where that has no finite answer.

    The cut-off is Youden's unless one is given.
    """
    design = with_intercept(model_inputs(values, scaling, radscore))
    beta, _, converged = maximum_likelihood(design, positive.astype(float))
    if not converged:
        beta = firth(design, positive)
    probabilities = expit(design @ beta)
    errors = np.sqrt(np.abs(np.diag(_covariance(design, probabilities))))
    cutoff = youden_cutoff(positive, probabilities) if cutoff is None else cutoff
    return Logistic(scaling, radscore, beta, errors, not converged, cutoff)


def _covariance(design: Floats, probabilities: Floats) -> Floats:
    information = design.T @ (design * (probabilities * (1 - probabilities))[:, None])
    return np.linalg.inv(information + 1e-9 * np.eye(len(information))).astype(float)


def firth(design: Floats, positive: Flags) -> Floats:
    """Firth's bias-reduced coefficients, which stay finite (Heinze and Schemper 2002)."""

    def penalised_likelihood(beta: Floats) -> float:
        log_odds = design @ beta
        likelihood = -np.logaddexp(0, np.where(positive, -log_odds, log_odds)).sum()
        return likelihood - np.linalg.slogdet(_covariance(design, expit(log_odds)))[1] / 2

    beta = np.zeros(design.shape[1])
    best = penalised_likelihood(beta)
    for _ in range(100):
        p = expit(design @ beta)
        covariance = _covariance(design, p)
        leverage = ((design @ covariance) * design).sum(axis=1) * p * (1 - p)
        step = covariance @ design.T @ (positive - p + leverage * (0.5 - p))
        while np.abs(step).max() > 1e-6 and not (trial := penalised_likelihood(beta + step)) > best:
            step /= 2
        if not np.abs(step).max() > 1e-6:
            break
        beta, best = beta + step, trial
    return beta


def _deviance(design: Floats, outcome: Floats, chosen: Iterable[int]) -> float:
    columns = [0, *(index + 1 for index in sorted(chosen))]
    return maximum_likelihood(design.take(columns, axis=1), outcome)[1]


def likelihood_ratio_test(values: Floats, positive: Flags) -> float:
    """The p-value of a univariate logistic regression.

    Wald's test, which R prints, would give 1 for a sign that occurs in one class only.
    """
    known = ~np.isnan(values)
    design, outcome = with_intercept(values[known, None]), positive[known].astype(float)
    gain = _deviance(design, outcome, ()) - _deviance(design, outcome, (0,))
    return float(chdtrc(1, max(gain, 0)))


def independent(inputs: Floats, first: Iterable[int] = ()) -> list[int]:
    """The columns that are neither constant nor a combination of those before them."""
    basis, kept = np.full((len(inputs), 1), len(inputs) ** -0.5), []
    for index in dict.fromkeys([*first, *range(inputs.shape[1])]):
        column = inputs[:, index]
        residual = column - basis @ (basis.T @ column)
        if np.linalg.norm(residual) > 1e-6 * np.linalg.norm(column):
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
            kept.append(index)
    return sorted(kept)


def stepwise(
    inputs: Floats, positive: Flags, keep: Sequence[int] = (), both_directions: bool = False
) -> list[int]:
    """From the full model, take the step that lowers the AIC most until none does."""
    design, outcome = with_intercept(inputs), positive.astype(float)
    candidates = independent(inputs, first=keep)

    def aic(chosen: set[int]) -> float:
        return _deviance(design, outcome, chosen) + 2 * len(chosen)

    chosen = set(candidates)
    best = aic(chosen)
    while True:
        moves = [i for i in candidates if i not in keep and (both_directions or i in chosen)]
        lowest, move = min(((aic(chosen ^ {i}), i) for i in moves), default=(best, 0))
        if lowest >= best - 1e-6:
            return sorted(chosen)
        chosen, best = chosen ^ {move}, lowest
