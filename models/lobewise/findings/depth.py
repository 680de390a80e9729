"""How deep each part of a lesion lies below the costal pleura.

In an axial slice the ribs wrap both lungs like a band, so the lungs' convex hull follows the
costal pleura and skips the mediastinal and diaphragmatic surfaces.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lobewise.report.anatomy import LEFT_LOBES
from lobewise.volume.grid import Mask

STEP = 2  # Every second voxel of the 1 mm grid, along each axis.
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_OUTWARD_YX = np.array([np.sin(_ANGLES), np.cos(_ANGLES)], np.float32)


@dataclass(frozen=True, eq=False)
class Depths:
    """An even sample of voxels, each with its depth and its direction to the chest wall."""

    index_zyx: NDArray[np.intp]
    depth_mm: NDArray[np.float32]
    outward_yx: NDArray[np.float32]


def measure_depths(lobes: Mask, region: NDArray[np.bool_]) -> Depths:
    """The depth of a region within the lungs, both on an upright 1 mm grid."""
    index_zyx = STEP * np.argwhere(region[::STEP, ::STEP, ::STEP])
    depth_mm = np.empty(len(index_zyx), np.float32)
    direction = np.empty(len(index_zyx), np.intp)
    levels, starts, counts = np.unique(index_zyx[:, 0], return_index=True, return_counts=True)
    for z, start, count in zip(levels, starts, counts, strict=True):
        rows = slice(start, start + count)
        to_sides = _hull_sides(lobes[z]) - index_zyx[rows, 1:].astype(np.float32) @ _OUTWARD_YX
        direction[rows] = to_sides.argmin(axis=1)
        depth_mm[rows] = to_sides[np.arange(count), direction[rows]]
    return Depths(index_zyx, depth_mm, _OUTWARD_YX.T[direction])


def _hull_sides(lobes: Mask) -> NDArray[np.float32]:
    """How far one slice's lungs reach in each outward direction."""
    lung = lobes != 0
    y = np.flatnonzero(lung.any(axis=1))
    first, last = lung[y].argmax(axis=1), lung.shape[1] - 1 - lung[y, ::-1].argmax(axis=1)
    ends_yx = np.array([np.tile(y, 2), np.concatenate([first, last])], np.float32).T
    reach = (ends_yx @ _OUTWARD_YX).max(axis=0) + 0.5

    # Where the slice holds one lung, the hull's inner side is mediastinum.
    if lobes[y, first].max() <= max(LEFT_LOBES):
        reach[_OUTWARD_YX[1] < -0.4] = np.inf
    elif lobes[y, last].min() > max(LEFT_LOBES):
        reach[_OUTWARD_YX[1] > 0.4] = np.inf
    return reach
