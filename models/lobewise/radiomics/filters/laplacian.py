"""The scale-normalised Laplacian of Gaussian, by Deriche's recursive filters as in ITK."""

from math import cos, exp, sin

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


def laplacian_of_gaussian(
    image: Array, region: Region, spacing_zyx_mm: Array, sigma_mm: float, axes: tuple[int, ...]
) -> Array:
    reach = np.minimum(np.ceil(REACH_SIGMAS * sigma_mm / spacing_zyx_mm) + 1, image.shape)
    box = region.grown(reach, image.shape)
    crop = np.array(image[box], np.promote_types(image.dtype, np.float32), order="C")
    total = np.zeros(region.size, np.float32)
    for derived in axes[::-1]:
        term = crop
        for axis in (derived, *(other for other in axes[::-1] if other != derived)):
            smooth, derive, feedback = _coefficients(sigma_mm, spacing_zyx_mm[axis])
            # Once an axis is filtered, its margin has served.
            shape = list(term.shape)
            shape[axis] = region.extent_zyx[axis]
            source, term = term, np.empty(shape, np.float32)
            skipped = region.box[axis].start - box[axis].start
            forward = derive if axis == derived else smooth
            _filter(as_lines(source, axis), forward, feedback, skipped, as_lines(term, axis))
            del source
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
    x = np.zeros((length, LANES))
    forward, backward = np.empty((length, LANES)), np.empty((length, LANES))
    for block in range(count_blocks(lines)):
        load_lines(lines, block, x)
        _recurse(x, n, d, 0, 1, skipped + kept, forward)
        _recurse(x, m, d, length - 1, -1, length - skipped, backward)
        result, other = forward[skipped : skipped + kept], backward[skipped:]
        for i in range(kept):
            for lane in range(LANES):
                result[i, lane] += other[i, lane]
        store_lines(result, block, out)


@kernel
def _recurse(x: Array, n: Array, d: Array, start: int, step: int, count: int, y: Array) -> None:
    """y[i] = n · (the last four x) - d · (the last four y). Going backward, x lags by one."""
    lag = 0 if step > 0 else 1
    n0, n1, n2, n3 = n[0], n[1], n[2], n[3]
    gain, poles = n0 + n1 + n2 + n3, 1.0 + d[1] + d[2] + d[3] + d[4]
    for done in range(count):
        x0, x1, x2, x3 = (
            x[start + step * max(done - lag, 0)],
            x[start + step * max(done - lag - 1, 0)],
            x[start + step * max(done - lag - 2, 0)],
            x[start + step * max(done - lag - 3, 0)],
        )
        # Before the start, y has settled at the first x times the filter's gain.
        i = start + step * done
        y1, d1 = (y[i - step], d[1]) if done > 0 else (x[start], d[1] * gain / poles)
        y2, d2 = (y[i - 2 * step], d[2]) if done > 1 else (x[start], d[2] * gain / poles)
        y3, d3 = (y[i - 3 * step], d[3]) if done > 2 else (x[start], d[3] * gain / poles)
        y4, d4 = (y[i - 4 * step], d[4]) if done > 3 else (x[start], d[4] * gain / poles)
        out = y[i]
        for k in range(LANES):
            fed = x0[k] * n0 + x1[k] * n1 + x2[k] * n2 + x3[k] * n3
            out[k] = fed - (y1[k] * d1 + y2[k] * d2 + y3[k] * d3 + y4[k] * d4)
