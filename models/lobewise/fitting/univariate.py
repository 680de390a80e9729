"""Tests of one variable at a time."""

from functools import lru_cache

import numpy as np
from scipy import stats
from scipy.special import chdtrc

from lobewise.fitting.cohort import Flags, Floats

SIGNIFICANT = 0.05


@lru_cache(maxsize=65536)
def contingency_test(negative: tuple[int, ...], positive: tuple[int, ...]) -> tuple[float, str]:
    """The p-value for a variable's counts by level in each class, and the test that gave it.

    As in R, a 2 x 2 chi-square has Yates' correction. Fisher's test takes its place when an
    expected count is under 5.
    """
    table = np.array([negative, positive])
    table = table[:, table.any(axis=0)]
    if table.shape[1] < 2 or not table.any(axis=1).all():
        return 1.0, "none"
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    distance = np.abs(table - expected)
    if table.shape[1] == 2:
        if expected.min() < 5:
            return float(stats.fisher_exact(table).pvalue), "Fisher"
        distance = np.maximum(distance - 0.5, 0)
    return float(chdtrc(table.shape[1] - 1, (distance**2 / expected).sum())), "chi-square"


def association(values: Floats, positive: Flags) -> tuple[float, str]:
    """Test a sign or clinical value on the patients for whom it is known."""
    known = ~np.isnan(values)
    groups = values[known & ~positive], values[known & positive]
    if is_binary(values):
        counts = [(int((group == 0).sum()), int(group.sum())) for group in groups]
        return contingency_test(*counts)
    if min(map(len, groups)) < 3 or np.ptp(values[known]) == 0:
        return 1.0, "none"
    if all(map(_looks_normal, groups)):
        return float(stats.ttest_ind(*groups).pvalue), "Student"
    return float(mann_whitney(values[known], positive[known])), "Mann-Whitney"


def _looks_normal(values: Floats) -> bool:
    """Shapiro-Wilk, which SciPy computes for up to 5,000 values."""
    values = values[:5000]
    return bool(np.ptp(values) > 1e-12 and stats.shapiro(values).pvalue >= SIGNIFICANT)


def associations(values: Floats, positive: Flags) -> Floats:
    return np.array([association(column, positive)[0] for column in values.T])


def is_binary(values: Floats) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def mann_whitney(values: Floats, positive: Flags) -> Floats:
    """The two-sided p-value of each column, which must have no gaps."""
    test = stats.mannwhitneyu(values[positive], values[~positive], method="asymptotic")
    return np.nan_to_num(test.pvalue, nan=1)
