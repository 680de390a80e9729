"""Move images and masks from one grid to another."""

from itertools import product
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from lobewise.jit import kernel
from lobewise.volume.grid import AIR_HU, Grid, Mask


def resample_linear(
    values: NDArray[Any], source: Grid, target: Grid, fill: float = AIR_HU
) -> NDArray[np.float32]:
    """Trilinear interpolation. Points outside the source's voxels take `fill`."""
    out = np.empty(target.shape_zyx, np.float32)
    _trilinear(np.ascontiguousarray(values), _index_map(source, target), np.float32(fill), out)
    return out


def resample_averaged(values: NDArray[Any], source: Grid, target: Grid) -> NDArray[np.float32]:
    """Like `resample_linear`, but a voxel larger than the source's is a mean over its extent."""
    source_steps = np.linalg.norm(_index_map(source, target)[:3, :3], axis=0)
    samples = np.clip(np.ceil(source_steps - 0.3), 1, 3).astype(int)
    total = np.zeros(target.shape_zyx, np.float32)
    for shift in product(*[(np.arange(n) + 0.5) / n - 0.5 for n in samples]):
        affine = target.affine.copy()
        affine[:3, 3] = target.to_patient(shift)
        total += resample_linear(values, source, Grid(target.shape_zyx, affine))
    total /= samples.prod()
    return total


def resample_mask(mask: Mask, source: Grid, target: Grid) -> Mask:
    """Nearest-neighbour interpolation. Points outside the source's voxels take 0."""
    out = np.zeros(target.shape_zyx, np.uint8)
    _nearest(np.ascontiguousarray(mask, np.uint8), _index_map(source, target), out)
    return out


def _index_map(source: Grid, target: Grid) -> NDArray[np.float64]:
    return np.linalg.solve(source.affine, target.affine).astype(np.float64)


@kernel(inline="always")
def _bracket(position: float, size: int) -> tuple[int, int, Any]:
    """The two voxels around a position, and the weight of the second."""
    position = min(max(position, 0.0), size - 1.0)
    low = int(position)
    return low, min(low + 1, size - 1), np.float32(position - low)


@kernel(inline="always")
def _row_span(start: NDArray[Any], step: NDArray[Any], shape_zyx: Any, n: int) -> tuple[int, int]:
    """The columns of one target row that fall inside the source."""
    first, last = 0.0, n - 1.0
    for axis in range(3):
        # The slack keeps a point on the outer face from falling out by rounding.
        low, high = -0.5001 - start[axis], shape_zyx[2 - axis] - 0.4999 - start[axis]
        if abs(step[axis]) > 1e-12:
            first = max(first, min(low / step[axis], high / step[axis]))
            last = min(last, max(low / step[axis], high / step[axis]))
        elif low > 0 or high < 0:
            return 0, 0
    return (int(np.ceil(first)), int(np.floor(last)) + 1) if first <= last else (0, 0)


@kernel(inline="always")
def _lerp(a: Any, b: Any, weight: Any) -> Any:
    return np.float32(a) + (np.float32(b) - np.float32(a)) * weight


@kernel(parallel=True)
def _trilinear(v: NDArray[Any], to_source: NDArray[Any], fill: Any, out: NDArray[Any]) -> None:
    step = to_source[:3, 0].copy()
    for k in prange(out.shape[0]):
        out[k] = fill
        start = np.empty(3)
        for j in range(out.shape[1]):
            for axis in range(3):
                start[axis] = to_source[axis, 1] * j + to_source[axis, 2] * k + to_source[axis, 3]
            first, stop = _row_span(start, step, v.shape, out.shape[2])
            for i in range(first, stop):
                x0, x1, wx = _bracket(start[0] + i * step[0], v.shape[2])
                y0, y1, wy = _bracket(start[1] + i * step[1], v.shape[1])
                z0, z1, wz = _bracket(start[2] + i * step[2], v.shape[0])
                near = _lerp(v[z0, y0, x0], v[z0, y0, x1], wx)
                near = _lerp(near, _lerp(v[z0, y1, x0], v[z0, y1, x1], wx), wy)
                far = _lerp(v[z1, y0, x0], v[z1, y0, x1], wx)
                far = _lerp(far, _lerp(v[z1, y1, x0], v[z1, y1, x1], wx), wy)
                out[k, j, i] = _lerp(near, far, wz)


@kernel(parallel=True)
def _nearest(mask: Mask, to_source: NDArray[Any], out: Mask) -> None:
    step = to_source[:3, 0].copy()
    for k in prange(out.shape[0]):
        start = np.empty(3)
        for j in range(out.shape[1]):
            for axis in range(3):
                start[axis] = to_source[axis, 1] * j + to_source[axis, 2] * k + to_source[axis, 3]
            first, stop = _row_span(start, step, mask.shape, out.shape[2])
            for i in range(first, stop):
                x = min(int(start[0] + i * step[0] + 0.5), mask.shape[2] - 1)
                y = min(int(start[1] + i * step[1] + 0.5), mask.shape[1] - 1)
                z = min(int(start[2] + i * step[2] + 0.5), mask.shape[0] - 1)
                out[k, j, i] = mask[z, y, x]
