"""Statistics of the intensities, regardless of where they lie."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.counting import entropy
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.region import Array


def first_order_features(
    values: Array, levels: Levels, shift: float, voxel_mm3: float
) -> dict[str, float]:
    """`values` are finite and float64."""
    mean = float(values.mean())
    ordered = np.sort(values)
    p10, p25, median, p75, p90 = (_quantile(ordered, q) for q in (0.1, 0.25, 0.5, 0.75, 0.9))
    central = ordered[ordered.searchsorted(p10, "left") : ordered.searchsorted(p90, "right")]
    deviation, m2, m3, m4 = _moments(ordered, mean)
    mean_square = m2 + (mean + shift) ** 2
    p = levels.voxels / levels.voxels.sum()
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": mean_square * len(values),
        "Entropy": entropy(p),
        "InterquartileRange": p75 - p25,
        "Kurtosis": m4 / m2**2 if m2**2 else 0.0,
        "Maximum": ordered[-1],
        "Mean": mean,
        "MeanAbsoluteDeviation": deviation,
        "Median": median,
        "Minimum": ordered[0],
        "Range": ordered[-1] - ordered[0],
        "RobustMeanAbsoluteDeviation": (
            _moments(central, central.mean())[0] if len(central) else np.nan
        ),
        "RootMeanSquared": mean_square**0.5,
        "Skewness": m3 / m2**1.5 if m2**2 else 0.0,
        "StandardDeviation": m2**0.5,
        "TotalEnergy": mean_square * len(values) * voxel_mm3,
        "Uniformity": (p**2).sum(),
        "Variance": m2,
    }


def _quantile(ordered: Array, fraction: float) -> float:
    """numpy's linear interpolation, without sorting again."""
    position = fraction * (len(ordered) - 1)
    below = int(position)
    low, high = ordered[below], ordered[min(below + 1, len(ordered) - 1)]
    return float(low + (high - low) * (position - below))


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
