"""Copy voxels into small blocks whose last axis runs over independent work, and so vectorises."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.region import Array

LANES = 64


def readable(image: Array) -> Array:
    """The same values in one of three types, which bounds how many kernels get compiled."""
    dtype = next(t for t in (np.int16, np.float32, np.float64) if _holds(t, image.dtype))
    view = np.ascontiguousarray(image, dtype).view()
    view.flags.writeable = False
    return view


def _holds(wide: type, narrow: np.dtype[np.generic]) -> bool:
    return wide is np.float64 or np.can_cast(narrow, wide)


@kernel
def gather(
    image: Array, zs: Array, ys: Array, xs: Array, zyx: Array, first: int, cubes: Array
) -> None:
    """cubes[k, j, i, lane] = image[zs[z + k], ys[y + j], xs[x + i]] for voxel `first + lane`.

    The three tables say how the image continues past its edges.
    """
    flat = image.reshape(-1)
    rows, columns = np.empty(LANES, np.uint64), np.empty((cubes.shape[2], LANES), np.uint64)
    lanes = min(LANES, zyx.shape[1] - first)
    z, y, x = zyx[0, first:], zyx[1, first:], zyx[2, first:]
    for i in range(cubes.shape[2]):
        for lane in range(lanes):
            columns[i, lane] = xs[x[lane] + i]
    for k in range(cubes.shape[0]):
        for j in range(cubes.shape[1]):
            for lane in range(lanes):
                row = zs[np.uint32(z[lane] + k)] * image.shape[1] + ys[np.uint32(y[lane] + j)]
                rows[lane] = row * image.shape[2]
            for i in range(cubes.shape[2]):
                for lane in range(lanes):
                    cubes[k, j, i, lane] = flat[rows[lane] + columns[i, lane]]


def as_lines(volume: Array, axis: int) -> Array:
    """A contiguous volume as [before, along, after] the axis."""
    return volume.reshape(int(np.prod(volume.shape[:axis])), volume.shape[axis], -1)


@kernel
def count_blocks(lines: Array) -> int:
    before, _, after = lines.shape
    return -(-before // LANES) if after == 1 else before * -(-after // LANES)


@kernel(inline="always")
def _locate(lines: Array, number: int) -> tuple[int, int, int]:
    """Where a block of lines starts, before and after the axis, and how many lines it has."""
    before, _, after = lines.shape
    if after == 1:
        return number * LANES, 0, min(LANES, before - number * LANES)
    outer, inner = divmod(number, -(-after // LANES))
    return outer, inner * LANES, min(LANES, after - inner * LANES)


@kernel
def load_lines(lines: Array, number: int, block: Array) -> None:
    """Fill block[along, lane] with up to LANES lines."""
    outer, inner, lanes = _locate(lines, number)
    if lines.shape[2] == 1:
        rows = lines.reshape(lines.shape[:2])[outer:]
        for n in range(len(block)):
            for lane in range(lanes):
                block[n, lane] = rows[lane, n]
    else:
        for n in range(len(block)):
            row = lines[outer, n, inner:]
            for lane in range(lanes):
                block[n, lane] = row[lane]


@kernel
def store_lines(block: Array, number: int, lines: Array) -> None:
    outer, inner, lanes = _locate(lines, number)
    if lines.shape[2] == 1:
        rows = lines.reshape(lines.shape[:2])[outer:]
        for lane in range(lanes):
            for n in range(len(block)):
                rows[lane, n] = block[n, lane]
    else:
        for n in range(len(block)):
            row = lines[outer, n, inner:]
            for lane in range(lanes):
                row[lane] = block[n, lane]
