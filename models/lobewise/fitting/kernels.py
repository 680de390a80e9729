"""Compiled logistic regression.

A fit with its bootstraps solves about half a million of these small problems, on which the
set-up of a scikit-learn or statsmodels call costs far more than the arithmetic. The tests compare
the results with both. The first column of every `design` is the intercept.
"""

import numpy as np

from lobewise.fitting.cohort import Floats
from lobewise.jit import kernel

# Newton's method needs about eight steps, unless the classes are separated: then it never ends.
MAX_NEWTON_STEPS = 25


@kernel
def _deviance(log_odds: Floats, outcome: Floats) -> float:
    total = 0.0
    for i in range(len(outcome)):
        margin = log_odds[i] if outcome[i] else -log_odds[i]
        total += np.log1p(np.exp(-abs(margin))) + max(-margin, 0.0)
    return 2 * total


@kernel
def _slope_and_curvature(design: Floats, outcome: Floats, beta: Floats) -> tuple[Floats, Floats]:
    """The log-likelihood's gradient X'(y - p), and the information X'WX with W = p(1 - p)."""
    residual = design @ beta
    weighted = np.empty_like(design)
    for i in range(len(outcome)):
        p = 1 / (1 + np.exp(-residual[i]))
        residual[i] = outcome[i] - p
        for j in range(len(beta)):
            weighted[i, j] = design[i, j] * p * (1 - p)
    information = design.T @ weighted
    for j in range(len(beta)):
        information[j, j] += 1e-10
    return design.T @ residual, information


@kernel
def _solve(matrix: Floats, vector: Floats) -> Floats:
    """Gaussian elimination in place, for a positive definite matrix."""
    size = len(vector)
    for j in range(size):
        matrix[j, j] = max(matrix[j, j], 1e-10)
        for i in range(j + 1, size):
            factor = matrix[i, j] / matrix[j, j]
            for k in range(j + 1, size):
                matrix[i, k] -= factor * matrix[j, k]
            vector[i] -= factor * vector[j]
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            vector[j] -= matrix[j, k] * vector[k]
        vector[j] /= matrix[j, j]
    return vector


@kernel
def maximum_likelihood(design: Floats, outcome: Floats) -> tuple[Floats, float, bool]:
    """The coefficients, their deviance, and whether they converged."""
    beta = np.zeros(design.shape[1])
    deviance = _deviance(design @ beta, outcome)
    for _ in range(MAX_NEWTON_STEPS):
        gradient, information = _slope_and_curvature(design, outcome, beta)
        step = _solve(information, gradient)
        if np.abs(step).max() < 1e-6:
            return beta + step, deviance, True
        for _ in range(30):
            trial = _deviance(design @ (beta + step), outcome)
            if trial <= deviance + 1e-9:
                beta, deviance = beta + step, trial
                break
            step /= 2
    return beta, deviance, False


@kernel
def _descend(information: Floats, gradient: Floats, beta: Floats, penalty: float) -> None:
    """Minimise the penalised quadratic approximation in place, one coefficient at a time."""
    for _ in range(200):
        largest = 0.0
        for j in range(len(beta)):
            pull = gradient[j] + information[j, j] * beta[j]
            shrunk = np.sign(pull) * max(abs(pull) - (penalty if j else 0.0), 0.0)
            change = shrunk / information[j, j] - beta[j]
            if change:
                beta[j] += change
                for k in range(len(beta)):
                    gradient[k] -= information[j, k] * change
                largest = max(largest, abs(change))
        if largest < 1e-4:
            return


@kernel
def lasso_path(design: Floats, outcome: Floats, lambdas: Floats) -> Floats:
    """glmnet's path: for each falling lambda, minimise deviance / 2n + lambda * sum |beta|."""
    path = np.zeros((len(lambdas), design.shape[1]))
    beta = np.zeros(design.shape[1])
    beta[0] = np.log(outcome.mean() / (1 - outcome.mean()))
    for index in range(len(lambdas)):
        for _ in range(MAX_NEWTON_STEPS):
            before = beta.copy()
            gradient, information = _slope_and_curvature(design, outcome, beta)
            _descend(information, gradient, beta, lambdas[index] * len(outcome))
            # A long step can overshoot where one patient is an outlier, so it is shortened.
            length = np.abs(beta - before).max()
            if length > 1:
                beta = before + (beta - before) / length
            if length < 1e-2:
                break
        for j in range(len(beta)):
            path[index, j] = beta[j]
    return path
