"""The neighbouring grey tone difference matrix: how far voxels lie from their neighbours' mean."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.region import Array, Neighbours

FLAT_COARSENESS = 1e6


def ngtdm_features(levels: Levels, neighbours: Neighbours) -> dict[str, float]:
    voxels, occupied = levels.voxels.sum(), len(levels.gray) - 1
    p = levels.voxels[1:] / voxels
    s = _differences(levels.rank, levels.gray, neighbours.previous, neighbours.count)[1:]
    contrast, busyness, complexity, strength = _sums_over_pairs(levels.gray[1:], p, s)
    total, weighted = s.sum(), (p * s).sum()
    pairs = occupied * (occupied - 1)
    return {
        "Busyness": weighted / busyness if busyness else 0.0,
        "Coarseness": 1 / weighted if weighted else FLAT_COARSENESS,
        "Complexity": complexity / voxels,
        "Contrast": contrast / pairs * total / voxels if pairs else 0.0,
        "Strength": strength / total if total else 0.0,
    }


@kernel(error_model="numpy")
def _differences(rank: Array, gray: Array, previous: Array, count: Array) -> Array:
    """For each level, the sum of |level - mean level of the neighbours| over its voxels."""
    level, around = np.empty(len(rank)), np.zeros(len(rank))
    for v in range(len(rank)):
        level[v] = gray[rank[v]]
    for direction in range(len(previous)):
        before = previous[direction]
        for v in range(len(count)):
            around[v] += level[before[v]]
            around[before[v]] += level[v]
    s = np.zeros(len(gray))
    for v in range(len(count)):
        if count[v]:
            s[rank[v]] += abs(level[v] - around[v] / count[v])
    return s


@kernel(error_model="numpy", fastmath={"reassoc"})
def _sums_over_pairs(gray: Array, p: Array, s: Array) -> tuple[float, float, float, float]:
    """The double sums over levels i and j in Contrast, Busyness, Complexity and Strength."""
    contrast = busyness = complexity = strength = 0.0
    for i in range(len(gray)):
        for j in range(i):
            gap = gray[i] - gray[j]
            contrast += p[i] * p[j] * gap**2
            busyness += abs(gray[i] * p[i] - gray[j] * p[j])
            complexity += gap * (p[i] * s[i] + p[j] * s[j]) / (p[i] + p[j])
            strength += (p[i] + p[j]) * gap**2
    return 2 * contrast, 2 * busyness, 2 * complexity, 2 * strength
