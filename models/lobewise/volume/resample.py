"""Move images and masks from one grid to another."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from lobewise.jit import kernel
from lobewise.volume.grid import AIR_HU, Grid, Mask

Taps = tuple[NDArray[np.uint32], NDArray[np.float32]]
SLACK = 1e-4  # keeps a point on the source's outer face from falling out by rounding


def resample_linear(
    values: NDArray[Any], source: Grid, target: Grid, fill: float = AIR_HU
) -> NDArray[np.float32]:
    """Trilinear interpolation. Points outside the source's voxels take `fill`."""
    return _mean_of_samples(values, _index_map(source, target), target, (1, 1, 1), fill)


def resample_averaged(values: NDArray[Any], source: Grid, target: Grid) -> NDArray[np.float32]:
    """Like `resample_linear`, but a voxel larger than the source's is a mean over its extent."""
    to_source = _index_map(source, target)
    samples = np.clip(np.ceil(np.linalg.norm(to_source[:3, :3], axis=0) - 0.3), 1, 3)
    return _mean_of_samples(values, to_source, target, samples.astype(int).tolist(), AIR_HU)


def resample_mask(mask: Mask, source: Grid, target: Grid) -> Mask:
    """Nearest-neighbour interpolation. Points outside the source's voxels take 0."""
    out = np.zeros(target.shape_zyx, np.uint8)
    _nearest(np.ascontiguousarray(mask, np.uint8), _index_map(source, target), out)
    return out


def _index_map(source: Grid, target: Grid) -> NDArray[np.float64]:
    return np.linalg.solve(source.affine, target.affine).astype(np.float64)


def _mean_of_samples(
    values: NDArray[Any],
    to_source: NDArray[np.float64],
    target: Grid,
    samples_xyz: Sequence[int],
    fill: float,
) -> NDArray[np.float32]:
    """Each target voxel as the mean of trilinear samples spread evenly through it."""
    values, out = np.ascontiguousarray(values), np.zeros(target.shape_zyx, np.float32)
    shifts = [(np.arange(n) + 0.5) / n - 0.5 for n in samples_xyz]
    if np.abs(to_source[:3, :3] * (1 - np.eye(3))).max() < 1e-9:
        # The usual case: with parallel axes, the same sum can be taken one axis at a time.
        taps = []
        for axis, shift in enumerate(shifts):
            index = np.arange(out.shape[2 - axis])[:, None] + shift
            taps.append(
                _taps(index * to_source[axis, axis] + to_source[axis, 3], values.shape[2 - axis])
            )
        _separable(values, *taps, np.float32(fill), out)
        return out
    for shift_xyz in product(*shifts):
        shifted = to_source.copy()
        shifted[:, 3] = to_source @ (*shift_xyz, 1)
        _add_trilinear(values, shifted, np.float32(fill), out)
    out /= prod(samples_xyz)
    return out


def _taps(positions: NDArray[np.float64], size: int) -> Taps:
    """For [voxel, sample] positions along one axis, the source indices and their weights."""
    share = (np.abs(positions - (size - 1) / 2) <= size / 2 + SLACK) / positions.shape[1]
    low, fraction = np.divmod(positions.clip(0, size - 1), 1)
    index = np.hstack([low, np.minimum(low + 1, size - 1)]).astype(np.uint32)
    return index, np.hstack([share * (1 - fraction), share * fraction]).astype(np.float32)


@kernel(parallel=True)
def _separable(v: NDArray[Any], x: Taps, y: Taps, z: Taps, fill: Any, out: NDArray[Any]) -> None:
    inside_x, inside_y, inside_z = x[1].sum(axis=1), y[1].sum(axis=1), z[1].sum(axis=1)
    for k in prange(out.shape[0]):
        plane = np.zeros(v.shape[1:], np.float32)
        row = np.empty(v.shape[2], np.float32)
        for tap in range(z[0].shape[1]):
            for j in range(y[0].min(), y[0].max() + 1):
                source, weight = v[z[0][k, tap], j], z[1][k, tap]
                for i in range(len(row)):
                    plane[j, i] += weight * np.float32(source[i])
        for j in range(out.shape[1]):
            row[:] = 0
            for tap in range(y[0].shape[1]):
                line, weight = plane[y[0][j, tap]], y[1][j, tap]
                for i in range(len(row)):
                    row[i] += weight * line[i]
            for i in range(out.shape[2]):
                outside = np.float32(1) - inside_z[k] * inside_y[j] * inside_x[i]
                total = fill * outside if outside > SLACK else np.float32(0)  # `fill` may be NaN
                for tap in range(x[0].shape[1]):
                    total += x[1][i, tap] * row[x[0][i, tap]]
                out[k, j, i] = total


@kernel(inline="always")
def _bracket(position: float, size: int) -> tuple[int, int, Any]:
    """The two voxels around a position, and the weight of the second."""
    position = min(max(position, 0.0), size - 1.0)
    low = int(position)
    return low, min(low + 1, size - 1), np.float32(position - low)


@kernel(inline="always")
def _row_start(to_source: NDArray[Any], k: int, j: int, start: NDArray[Any]) -> None:
    """Set `start` to the source's (x, y, z) index of the first voxel of one target row."""
    for axis in range(3):
        start[axis] = to_source[axis, 1] * j + to_source[axis, 2] * k + to_source[axis, 3]


@kernel(inline="always")
def _row_span(start: NDArray[Any], step: NDArray[Any], shape_zyx: Any, n: int) -> tuple[int, int]:
    """The columns of one target row that fall inside the source."""
    first, last = 0.0, n - 1.0
    for axis in range(3):
        low, high = -0.5 - SLACK - start[axis], shape_zyx[2 - axis] - 0.5 + SLACK - start[axis]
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
def _add_trilinear(v: NDArray[Any], to_source: NDArray[Any], fill: Any, out: NDArray[Any]) -> None:
    step = to_source[:3, 0].copy()
    for k in prange(out.shape[0]):
        start = np.empty(3)
        for j in range(out.shape[1]):
            _row_start(to_source, k, j, start)
            first, stop = _row_span(start, step, v.shape, out.shape[2])
            out[k, j, :first] += fill
            out[k, j, stop:] += fill
            for i in range(first, stop):
                x0, x1, wx = _bracket(start[0] + i * step[0], v.shape[2])
                y0, y1, wy = _bracket(start[1] + i * step[1], v.shape[1])
                z0, z1, wz = _bracket(start[2] + i * step[2], v.shape[0])
                near = _lerp(v[z0, y0, x0], v[z0, y0, x1], wx)
                near = _lerp(near, _lerp(v[z0, y1, x0], v[z0, y1, x1], wx), wy)
                far = _lerp(v[z1, y0, x0], v[z1, y0, x1], wx)
                far = _lerp(far, _lerp(v[z1, y1, x0], v[z1, y1, x1], wx), wy)
                out[k, j, i] += _lerp(near, far, wz)


@kernel(parallel=True)
def _nearest(mask: Mask, to_source: NDArray[Any], out: Mask) -> None:
    step = to_source[:3, 0].copy()
    for k in prange(out.shape[0]):
        start = np.empty(3)
        for j in range(out.shape[1]):
            _row_start(to_source, k, j, start)
            first, stop = _row_span(start, step, mask.shape, out.shape[2])
            for i in range(first, stop):
                x = min(int(start[0] + i * step[0] + 0.5), mask.shape[2] - 1)
                y = min(int(start[1] + i * step[1] + 0.5), mask.shape[1] - 1)
                z = min(int(start[2] + i * step[2] + 0.5), mask.shape[0] - 1)
                out[k, j, i] = mask[z, y, x]
