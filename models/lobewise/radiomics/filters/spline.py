"""Cubic B-spline interpolation with mirrored edges, as in scipy.ndimage."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.filters.blocks import (
    LANES,
    as_lines,
    count_blocks,
    load_lines,
    store_lines,
)
from lobewise.radiomics.region import Array

POLE = -0.2679491924311227  # sqrt(3) - 2
# A voxel's effect on the coefficients falls below float64's precision within this many voxels.
REACH = 32


def spline_coefficients(image: Array) -> Array:
    coefficients = np.array(image, float, order="C")
    for axis in range(3):
        if image.shape[axis] > 1:
            _prefilter(as_lines(coefficients, axis))
    return coefficients


def mirrored(index: Array, size: int) -> Array:
    period = max(2 * size - 2, 1)
    return np.minimum(index % period, -index % period)


@kernel
def _prefilter(lines: Array) -> None:
    """Unser's causal and anticausal recursions, in place."""
    z, last = POLE, lines.shape[1] - 1
    gain, echo = (1 - z) * (1 - 1 / z), z ** float(last)
    c = np.zeros((last + 1, LANES))
    for block in range(count_blocks(lines)):
        c[:] = 0
        load_lines(lines, block, c)
        for i in range(last + 1):
            for k in range(LANES):
                c[i, k] *= gain
        for k in range(LANES):
            c[0, k] += echo * c[last, k]
        power = z
        for i in range(1, min(last, 2 * REACH)):
            for k in range(LANES):
                c[0, k] += power * (c[i, k] + echo * c[last - i, k])
            power *= z
        for k in range(LANES):
            c[0, k] /= 1 - echo * echo
        for i in range(last):
            for k in range(LANES):
                c[i + 1, k] += z * c[i, k]
        for k in range(LANES):
            c[last, k] = (z * c[last - 1, k] + c[last, k]) * z / (z * z - 1)
        for i in range(last - 1, -1, -1):
            here, after = c[i], c[i + 1]
            for k in range(LANES):
                here[k] = z * (after[k] - here[k])
        store_lines(c, block, lines)


@kernel(fastmath=False)  # Or it would inherit the setting of whichever caller compiles first.
def spline_weights(position: float) -> tuple[float, float, float, float]:
    """The weights of the four coefficients from floor(position) - 1 on."""
    t = position - np.floor(position)
    u = 1 - t
    w0, w1, w2 = u * u * u / 6, (t * t * (t - 2) * 3 + 4) / 6, (u * u * (u - 2) * 3 + 4) / 6
    return w0, w1, w2, 1 - w0 - w1 - w2
