"""The low-pass filter that Huang 2021 applies before radiomics."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from lobewise.jit import kernel

# The paper gives no width. Half a voxel halves white noise and keeps 1 mm structures.
SIGMA_MM = 0.5


def smooth(hu: NDArray[Any]) -> NDArray[np.float32]:
    """A Gaussian filter on the 1 mm grid, cut at two sigmas, with the border voxels repeated."""
    side = np.exp(-0.5 / SIGMA_MM**2)
    out = np.empty(hu.shape, np.float32)
    _three_taps(np.ascontiguousarray(hu, np.float32), np.float32(side / (1 + 2 * side)), out)
    return out


@njit(inline="always")
def _mix(before: Any, here: Any, after: Any, side: Any) -> Any:
    return here + side * ((before - here) + (after - here))


@kernel(parallel=True)
def _three_taps(hu: NDArray[np.float32], side: Any, out: NDArray[np.float32]) -> None:
    depth, height, width = hu.shape
    for z in prange(depth):
        below, above = hu[max(z - 1, 0)], hu[min(z + 1, depth - 1)]
        plane, row = np.empty((height, width), np.float32), np.empty(width + 2, np.float32)
        for y in range(height):
            for x in range(width):
                plane[y, x] = _mix(below[y, x], hu[z, y, x], above[y, x], side)
        for y in range(height):
            front, back = plane[max(y - 1, 0)], plane[min(y + 1, height - 1)]
            for x in range(width):
                row[x + 1] = _mix(front[x], plane[y, x], back[x], side)
            row[0], row[-1] = row[1], row[-2]
            for x in range(width):
                out[z, y, x] = _mix(row[x], row[x + 1], row[x + 2], side)
