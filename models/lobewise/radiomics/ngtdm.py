"""The neighbouring grey tone difference matrix: how far voxels lie from their neighbours' mean."""

from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.names import IMAGE_CLASSES
from lobewise.radiomics.region import Array, Neighbours

FEATURES = np.dtype([(name, float) for name in IMAGE_CLASSES["ngtdm"]])
FLAT_COARSENESS = 1e6


def ngtdm_features(levels: Levels, neighbours: Neighbours) -> Array:
    """One record of features."""
    records = np.zeros(1, FEATURES)
    s = _differences(levels.rank, levels.gray, neighbours.previous, neighbours.count)
    describe_tones(levels.gray[1:], levels.voxels[1:], s[1:], records[0])
    return records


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
def describe_tones(gray: Array, n: Array, s: Array, f: Any) -> None:
    """From the occupied levels, in any order, with their voxels `n` and differences `s`."""
    voxels = total = weighted = contrast = busyness = complexity = strength = 0.0
    for i in range(len(gray)):
        voxels += n[i]
        total += s[i]
        weighted += n[i] * s[i]
        for j in range(i):
            gap = abs(gray[i] - gray[j])
            contrast += n[i] * n[j] * gap**2
            busyness += abs(gray[i] * n[i] - gray[j] * n[j])
            complexity += gap * (n[i] * s[i] + n[j] * s[j]) / (n[i] + n[j])
            strength += (n[i] + n[j]) * gap**2
    pairs = len(gray) * (len(gray) - 1)
    f.Busyness = weighted / (2 * busyness) if busyness else 0.0
    f.Coarseness = voxels / weighted if weighted else FLAT_COARSENESS
    f.Complexity = 2 * complexity / voxels
    f.Contrast = 2 * contrast / pairs * total / voxels**3 if pairs else 0.0
    f.Strength = 2 * strength / voxels / total if total else 0.0
