"""Vessel trees that fill a lobe, grown by repeatedly halving its volume."""

import numpy as np
from numpy.typing import NDArray

from lobewise.jit import kernel

Floats = NDArray[np.float64]
BLUR_MM2 = 1.0  # twice the variance of the scanner's blur


@kernel
def grow_tree(root: Floats, tips: Floats, seed: int) -> Floats:
    """Branches as rows of start (3), end (3) and the number of tips that they feed."""
    np.random.seed(seed)
    branches = np.empty((2 * len(tips), 7))
    count = 0
    pending = [(root, tips)]
    while pending:
        start, fed = pending.pop()
        centre = fed.sum(axis=0) / len(fed)
        reach = 1.0 if len(fed) == 1 else np.random.uniform(0.3, 0.6)
        end = start + reach * (centre - start)
        branches[count, :3], branches[count, 3:6], branches[count, 6] = start, end, len(fed)
        count += 1
        if len(fed) > 1:
            # Split across the flow, along roughly the widest spread of the tips.
            flow = (centre - start) / (np.sqrt(((centre - start) ** 2).sum()) + 1e-9)
            offsets = fed - centre
            across = np.random.randn(3)
            for _ in range(2):
                across = (offsets * (offsets * across).sum(axis=1).reshape(-1, 1)).sum(axis=0)
                across -= 0.8 * flow * (across * flow).sum()
            order = np.argsort((offsets * across).sum(axis=1))
            cut = min(max(int(len(fed) * np.random.uniform(0.25, 0.75) + 0.5), 1), len(fed) - 1)
            pending.append((end, fed[order[:cut]]))
            pending.append((end, fed[order[cut:]]))
    return branches[:count]


@kernel(fastmath=True)
def draw_tubes(out: NDArray[np.float32], ends: Floats, radius_mm: Floats, voxel_mm: float) -> None:
    """Raise `out` to the share of each voxel that a tube fills. `ends` is in voxels, z first."""
    for n in range(len(ends)):
        a, step = ends[n, :3], ends[n, 3:6] - ends[n, :3]
        radius2 = radius_mm[n] ** 2
        peak, width2 = 1 - np.exp(-radius2 / BLUR_MM2), (radius2 + BLUR_MM2) / voxel_mm**2
        reach, length2 = 1.8 * np.sqrt(width2), (step**2).sum() + 1e-9
        low = np.maximum(np.ceil(np.minimum(a, a + step) - reach), 0).astype(np.int64)
        high = (np.maximum(a, a + step) + reach + 1).astype(np.int64)
        for k in range(low[0], min(high[0], out.shape[0])):
            for j in range(low[1], min(high[1], out.shape[1])):
                for i in range(low[2], min(high[2], out.shape[2])):
                    z, y, x = k - a[0], j - a[1], i - a[2]
                    t = min(max((z * step[0] + y * step[1] + x * step[2]) / length2, 0), 1)
                    away2 = (z - t * step[0]) ** 2 + (y - t * step[1]) ** 2 + (x - t * step[2]) ** 2
                    if away2 < reach**2:
                        share = peak * np.exp(-((away2 / width2) ** (1 + radius_mm[n] / 3)))
                        out[k, j, i] = max(out[k, j, i], share)
