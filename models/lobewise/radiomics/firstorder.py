"""Statistics of the intensities, regardless of where they lie."""

from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.counting import entropy
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.names import IMAGE_CLASSES, ON_REQUEST
from lobewise.radiomics.region import Array

FEATURES = np.dtype([(n, float) for n in IMAGE_CLASSES["firstorder"] + ON_REQUEST["firstorder"]])
# The features that need the values in order.
OF_ORDER = frozenset(
    {"10Percentile", "90Percentile", "InterquartileRange", "Median", "RobustMeanAbsoluteDeviation"}
)


def first_order_features(values: Array, levels: Levels, shift: float, voxel_mm3: float) -> Array:
    """One record of features. `values` are finite and float64."""
    records, ordered = np.zeros(1, FEATURES), np.sort(values)
    add_moments(ordered, float(values.mean()), shift, voxel_mm3, records[0])
    add_order(ordered, records[0])
    p = levels.voxels / levels.voxels.sum()
    records["Entropy"], records["Uniformity"] = entropy(p), (p**2).sum()
    return records


@kernel(error_model="numpy")
def add_moments(values: Array, mean: float, shift: float, voxel_mm3: float, f: Any) -> None:
    f.MeanAbsoluteDeviation, m2, m3, m4 = _moments(values, mean)
    low = high = values[0]
    for x in values:
        low, high = min(low, x), max(high, x)
    mean_square = m2 + (mean + shift) ** 2
    f.Minimum, f.Maximum, f.Range = low, high, high - low
    f.Mean, f.Variance, f.StandardDeviation = mean, m2, np.sqrt(m2)
    f.Skewness = m3 / (m2 * np.sqrt(m2)) if m2**2 else 0.0
    f.Kurtosis = m4 / m2**2 if m2**2 else 0.0
    f.RootMeanSquared = np.sqrt(mean_square)
    f.Energy = mean_square * len(values)
    f.TotalEnergy = f.Energy * voxel_mm3


@kernel(error_model="numpy")
def add_order(ordered: Array, f: Any) -> None:
    low, high = _quantile(ordered, 0.1), _quantile(ordered, 0.9)
    f["10Percentile"], f["90Percentile"] = low, high
    f.Median = _quantile(ordered, 0.5)
    f.InterquartileRange = _quantile(ordered, 0.75) - _quantile(ordered, 0.25)
    first, last = 0, len(ordered) - 1
    while ordered[first] < low:
        first += 1
    while ordered[last] > high:
        last -= 1
    central = ordered[first : last + 1]
    robust = _moments(central, mean_of(central))[0] if len(central) else np.nan
    f.RobustMeanAbsoluteDeviation = robust


@kernel(error_model="numpy")
def mean_of(values: Array) -> float:
    """Summed about the first value, so that equal values have exactly their own mean."""
    total = 0.0
    for x in values:
        total += x - values[0]
    return values[0] + total / len(values)


@kernel
def _quantile(ordered: Array, fraction: float) -> float:
    """numpy's linear interpolation, without sorting again."""
    position = fraction * (len(ordered) - 1)
    below = int(position)
    low, high = ordered[below], ordered[min(below + 1, len(ordered) - 1)]
    return low + (high - low) * (position - below)


@kernel
def _moments(values: Array, mean: float) -> tuple[float, float, float, float]:
    """The mean absolute deviation, and the second to fourth central moments."""
    m1 = m2 = m3 = m4 = 0.0
    for x in values:
        d = x - mean
        m1 += abs(d)
        m2 += d * d
        m3 += d * d * d
        m4 += d * d * d * d
    n = len(values)
    return m1 / n, m2 / n, m3 / n, m4 / n
