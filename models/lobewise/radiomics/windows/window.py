"""Where a window's voxels lie, and how they are fetched and counted."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.region import Array, directions


class Window(NamedTuple):
    """A window is copied to a small cube with an empty border, so no step needs a check.

    `far` holds its voxels' offsets from the centre in the flat image, and `near` their places in
    the flat cube, where `within` is true. `steps` are the directions there. `c_log_c[c]` is
    c log2(c).
    """

    far: Array
    near: Array
    within: Array
    steps: Array
    c_log_c: Array


def make_window(
    shape_zyx: tuple[int, ...], axes: tuple[int, ...], radius: int, steps: Array | None = None
) -> Window:
    """For an image that is padded by the radius. By default the steps are those of distance 1."""
    steps = directions(axes) if steps is None else steps
    spans = (range(-radius, radius + 1) if axis in axes else (0,) for axis in range(3))
    offsets = np.array(list(product(*spans)))
    side = 2 * (radius + int(np.abs(steps).max(initial=1))) + 1
    strides = np.array([side * side, side, 1])
    near = (offsets + side // 2) @ strides
    counts = np.arange(2 * len(offsets) + 1)
    return Window(
        far=offsets @ (shape_zyx[1] * shape_zyx[2], shape_zyx[2], 1),
        near=near.astype(np.uint32),
        within=np.isin(np.arange(side**3), near),
        steps=(steps @ strides).astype(np.uint32),
        c_log_c=counts * np.log2(counts.clip(1)),
    )


@kernel
def fetch(level: Array, centre: int, far: Array, near: Array, cube: Array, cells: Array) -> Any:
    """Copy a window's levels to the cube. List the places that are in the mask, and count them."""
    found = np.uint32(0)
    for k in range(len(far)):
        gray = level[np.uint64(centre + far[k])]
        cube[near[k]], cells[found] = gray, near[k]
        found = np.uint32(found + (gray != 0))
    return np.int64(found)


@kernel(error_model="numpy", fastmath={"reassoc"})
def spread(keys: Array, size: int, table: Array, c_log_c: Array) -> tuple[float, float]:
    """The entropy of the first keys, and the sum of their squared shares. `table` stays zero."""
    for n in range(size):
        table[keys[n]] += 1
    logs, squares = 0.0, 0
    for n in range(size):
        count = table[keys[n]]
        table[keys[n]] = 0
        logs += c_log_c[count]
        squares += np.int64(count) * count
    return (c_log_c[size] - logs) / size, squares / (size * size)
