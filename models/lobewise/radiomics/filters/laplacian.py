"""The scale-normalised Laplacian of Gaussian, by Deriche's recursive filters as in ITK."""

from itertools import cycle
from math import cos, exp, prod, sin

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.filters.blocks import (
    LANES,
    as_lines,
    count_blocks,
    load_lines,
    store_lines,
)
from lobewise.radiomics.region import Array, Region

# A Gaussian or its second derivative, as two terms (a cos(wx/s) + b sin(wx/s)) exp(lx/s).
FREQUENCIES, DECAYS = (0.6681, 2.0787), (-1.3932, -1.3732)
GAUSSIAN = (1.3530, 1.8151, -0.3531, 0.0902)
SECOND_DERIVATIVE = (-1.3563, 5.2318, 0.3446, -2.2355)
# The response falls to float32's precision within this many sigmas.
REACH_SIGMAS = 12
ORDER = 4


def laplacian_of_gaussian(
    image: Array, region: Region, spacing_zyx_mm: Array, sigma_mm: float, axes: tuple[int, ...]
) -> Array:
    reach = np.minimum(np.ceil(REACH_SIGMAS * sigma_mm / spacing_zyx_mm) + 1, image.shape)
    box = region.grown(reach, image.shape)
    crop = np.array(image[box], np.promote_types(image.dtype, np.float32), order="C")
    total = np.zeros(region.size, np.float32)
    buffers = np.empty((2, crop.size), np.float32)  # Reused: fresh pages cost as much as a pass.
    for derived in axes[::-1]:
        term = crop
        order = (derived, *(other for other in axes[::-1] if other != derived))
        for axis, buffer in zip(order, cycle(buffers)):
            smooth, derive, feedback = _coefficients(sigma_mm, spacing_zyx_mm[axis])
            # Once an axis is filtered, its margin has served.
            shape = list(term.shape)
            shape[axis] = region.extent_zyx[axis]
            source, term = term, buffer[: prod(shape)].reshape(shape)
            skipped = region.box[axis].start - box[axis].start
            forward = derive if axis == derived else smooth
            _filter(as_lines(source, axis), forward, feedback, skipped, as_lines(term, axis))
        scale = 1 / spacing_zyx_mm[derived] ** 2
        total = (total + region.box_values(term).astype(float) * scale).astype(np.float32)
    return total


def _coefficients(sigma_mm: float, spacing_mm: float) -> tuple[Array, Array, Array]:
    """The causal filters' numerators, for smoothing and for deriving, and their denominator."""
    sigma = sigma_mm / spacing_mm
    s1, s2 = (sin(w / sigma) for w in FREQUENCIES)
    c1, c2 = (cos(w / sigma) for w in FREQUENCIES)
    e1, e2 = (exp(decay / sigma) for decay in DECAYS)

    def numerator(a1: float, b1: float, a2: float, b2: float) -> Array:
        mixed = (a1 + a2) * c2 * c1 - (b1 * c2 * s1 + b2 * c1 * s2)
        return np.array(
            [
                a1 + a2,
                e2 * (b2 * s2 - (a2 + 2 * a1) * c2) + e1 * (b1 * s1 - (a1 + 2 * a2) * c1),
                mixed * (2 * e1 * e2) + (a2 * e1 * e1 + a1 * e2 * e2),
                e2 * e1 * e1 * (b2 * s2 - a2 * c2) + e1 * e2 * e2 * (b1 * s1 - a1 * c1),
            ]
        )

    denominator = np.array(
        [
            1,
            -2 * (e2 * c2 + e1 * c1),
            4 * c2 * c1 * e1 * e2 + (e1 * e1 + e2 * e2),
            -2 * c1 * e1 * e2 * e2 - 2 * c2 * e2 * e1 * e1,
            e1 * e1 * e2 * e2,
        ]
    )
    smooth, derive = numerator(*GAUSSIAN), numerator(*SECOND_DERIVATIVE)
    d0, d1, d2 = _moments(denominator)
    g, h = _moments(smooth), _moments(derive)
    # Smoothing must keep a constant. Deriving must give 0 for it, and sigma² for x²/2.
    leak = -(2 * h[0] - d0 * derive[0]) / (2 * g[0] - d0 * smooth[0])
    n0, n1, n2 = h + leak * g
    curvature = (n2 * d0 * d0 - d2 * n0 * d0 - 2 * n1 * d1 * d0 + 2 * d1 * d1 * n0) / (d0 * d0 * d0)
    return (
        smooth * (1 / (2 * g[0] / d0 - smooth[0])),
        (derive + leak * smooth) * (sigma_mm * sigma_mm / curvature),
        denominator,
    )


def _moments(taps: Array) -> Array:
    return np.array([sum(k**power * tap for k, tap in enumerate(taps)) for power in range(3)])


@kernel
def _filter(lines: Array, n: Array, d: Array, skipped: int, out: Array) -> None:
    """Add a forward and a backward recursion along each line, whose ends continue for ever."""
    m = np.array([n[1] - d[1] * n[0], n[2] - d[2] * n[0], n[3] - d[3] * n[0], -d[4] * n[0]])
    length, kept = lines.shape[1], out.shape[1]
    x = np.zeros((length + 2 * ORDER, LANES))
    forward, backward = np.empty_like(x), np.empty_like(x)
    first, last = ORDER, ORDER + length - 1
    result, other = forward[first + skipped :][:kept], backward[first + skipped :]
    for block in range(count_blocks(lines)):
        load_lines(lines, block, x[first : last + 1])
        for i in range(1, ORDER + 1):
            for k in range(LANES):
                x[first - i, k] = forward[first - i, k] = x[first, k]
                x[last + i, k] = backward[last + i, k] = x[last, k]
        _recurse(x.reshape(-1), n, d, first, 1, skipped + kept, forward.reshape(-1))
        _recurse(x.reshape(-1), m, d, last, -1, length - skipped, backward.reshape(-1))
        for i in range(kept):
            for k in range(LANES):
                result[i, k] += other[i, k]
        store_lines(result, block, out)


@kernel(inline="always")
def _recurse(x: Array, n: Array, d: Array, start: int, step: int, count: int, y: Array) -> None:
    """y[i] = n · (the last four x) - d · (the last four y). Going backward, x lags by one."""
    n0, n1, n2, n3 = n[0], n[1], n[2], n[3]
    gain, poles = n0 + n1 + n2 + n3, 1.0 + d[1] + d[2] + d[3] + d[4]
    back = step * LANES
    for done in range(count):
        # Before the start, y holds the first x, and has settled at that times the filter's gain.
        d1 = d[1] if done >= 1 else d[1] * gain / poles
        d2 = d[2] if done >= 2 else d[2] * gain / poles
        d3 = d[3] if done >= 3 else d[3] * gain / poles
        d4 = d[4] if done >= 4 else d[4] * gain / poles
        row = (start + step * done) * LANES
        for lane in range(LANES):
            i = row + lane
            j = i if step > 0 else i - back
            fed = (
                x[np.uint64(j)] * n0
                + x[np.uint64(j - back)] * n1
                + x[np.uint64(j - 2 * back)] * n2
                + x[np.uint64(j - 3 * back)] * n3
            )
            y[np.uint64(i)] = fed - (
                y[np.uint64(i - back)] * d1
                + y[np.uint64(i - 2 * back)] * d2
                + y[np.uint64(i - 3 * back)] * d3
                + y[np.uint64(i - 4 * back)] * d4
            )
