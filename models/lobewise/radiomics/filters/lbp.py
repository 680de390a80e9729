"""Rotation-invariant local binary patterns in 3D (Banerjee et al. 2012).

Around each voxel the image is sampled at 42 points of a unit sphere. Which samples reach the
voxel's own value gives a pattern, described by its spherical harmonics of degree 0 (m1) and
degree 1 (m2). The samples' excess kurtosis is the third map (k).
"""

from itertools import combinations, product
from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.filters.blocks import LANES, gather
from lobewise.radiomics.filters.spline import REACH, mirrored, spline_coefficients, spline_weights
from lobewise.radiomics.names import LBP_IMAGES
from lobewise.radiomics.region import Array, Region


def _icosphere() -> Array:
    """An icosahedron's vertices and the midpoints of its edges, on the unit sphere."""
    golden = (1 + 5**0.5) / 2
    signed = product((-1, 1), (-golden, golden), range(3))
    corners = [np.roll([a, b, 0], shift) for a, b, shift in signed]
    middles = [a + b for a, b in combinations(corners, 2) if np.isclose(np.linalg.norm(a - b), 2)]
    points = np.array(corners + middles)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _harmonics(points: Array) -> Array:
    """Degree 1 at each point. pyradiomics exchanges the two angles, so this does too."""
    azimuth, polar = np.arccos(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])
    ring = np.sqrt(3 / (8 * np.pi)) * np.abs(np.sin(polar)) * np.exp(1j * azimuth)
    return np.stack([ring.conj(), np.sqrt(3 / (4 * np.pi)) * np.cos(polar), -ring], axis=1)


SPHERE = _icosphere()
SAMPLES = len(SPHERE)
HARMONICS = _harmonics(SPHERE)
GRAM = np.einsum("sm,sn->mn", HARMONICS, HARMONICS)
CUBE = 6  # The splines of all samples lie within 2 voxels before and 3 after the centre.


def local_binary_patterns(image: Array, region: Region) -> dict[str, Array]:
    """The kurtosis is NaN where all samples are equal."""
    box = region.grown([REACH] * 3, image.shape)
    coefficients = spline_coefficients(image[box])
    zs, ys, xs = (
        mirrored(np.arange(size + CUBE) - 2, size) - part.start
        for part, size in zip(box, image.shape, strict=True)
    )
    centres = region.values(image).astype(float)
    # SciPy stores the samples in the image's own type.
    if image.dtype.kind == "f":
        low, high, precision = -np.inf, np.inf, float(np.finfo(image.dtype).eps)
    else:
        limits = np.iinfo(image.dtype)
        low, high, precision = float(limits.min), float(limits.max), 0.0
    maps = np.empty((3, region.size))
    _patterns(
        coefficients, zs, ys, xs, region.zyx, image.shape, centres, (low, high, precision), maps
    )
    if np.isnan(maps[2]).all():
        maps[2] = -3  # A flat region's kurtosis is 0, as among the first-order features.
    return dict(zip(LBP_IMAGES, maps, strict=True))


@kernel
def _patterns(
    coefficients: Array,
    zs: Array,
    ys: Array,
    xs: Array,
    zyx: Array,
    shape: Any,
    centres: Array,
    storage: Any,
    maps: Array,
) -> None:
    cubes = np.zeros((CUBE, CUBE, CUBE, LANES))
    samples = np.empty((SAMPLES, LANES))
    for first in range(0, len(centres), LANES):
        gather(coefficients, zs, ys, xs, zyx, first, cubes)
        _interpolate(cubes, samples)
        centre = centres[first : first + LANES]
        for lane in range(len(centre)):
            z, y, x = zyx[0, first + lane], zyx[1, first + lane], zyx[2, first + lane]
            if storage[2]:
                _settle_ties(cubes, lane, z, y, x, centre[lane], samples)
            if not (0 < z < shape[0] - 1 and 0 < y < shape[1] - 1 and 0 < x < shape[2] - 1):
                _blank_outside(lane, (z, y, x), shape, samples)
        _store_as(storage, samples)
        _describe(samples, centre, storage[2], first, maps)


@kernel(fastmath={"contract"})
def _interpolate(cubes: Array, samples: Array) -> None:
    for s in range(SAMPLES):
        dz, dy, dx = SPHERE[s, 0], SPHERE[s, 1], SPHERE[s, 2]
        wz, wy, wx = spline_weights(dz), spline_weights(dy), spline_weights(dx)
        z, y, x = np.uint32(dz + 1), np.uint32(dy + 1), np.uint32(dx + 1)
        for lane in range(LANES):
            samples[s, lane] = 0
        for k in range(4):
            for j in range(4):
                weight, c = wz[k] * wy[j], cubes[z + k, y + j, x:]
                if abs(weight) > 1e-12:
                    for n in range(LANES):
                        row = wx[0] * c[0, n] + wx[1] * c[1, n] + wx[2] * c[2, n] + wx[3] * c[3, n]
                        samples[s, n] += weight * row


@kernel(inline="always")
def _settle_ties(
    cubes: Array, lane: int, z: int, y: int, x: int, centre: float, samples: Array
) -> None:
    """Where a sample equals the centre, rounding decides the pattern: sum it in SciPy's order."""
    for s in range(SAMPLES):
        if abs(samples[s, lane] - centre) < 1e-10 * (1 + abs(centre)):
            dz, dy, dx = SPHERE[s, 0], SPHERE[s, 1], SPHERE[s, 2]
            wz, wy, wx = spline_weights(z + dz), spline_weights(y + dy), spline_weights(x + dx)
            total = 0.0
            for k in range(4):
                for j in range(4):
                    for i in range(4):
                        c = cubes[int(dz + 1) + k, int(dy + 1) + j, int(dx + 1) + i, lane]
                        total += c * wz[k] * wy[j] * wx[i]
            samples[s, lane] = total


@kernel
def _blank_outside(lane: int, voxel: Any, shape: Any, samples: Array) -> None:
    for s in range(SAMPLES):
        for axis in range(3):
            if not 0 <= voxel[axis] + SPHERE[s, axis] <= shape[axis] - 1:
                samples[s, lane] = 0


@kernel
def _store_as(storage: Any, samples: Array) -> None:
    low, high, precision = storage
    flat = samples.reshape(-1)
    if precision == 0:
        for n in range(len(flat)):
            flat[n] = min(max(np.trunc(flat[n] + np.copysign(0.5, flat[n])), low), high)
    elif precision > 1e-10:
        for n in range(len(flat)):
            flat[n] = np.float32(flat[n])


@kernel(error_model="numpy")
def _describe(samples: Array, centre: Array, precision: float, first: int, maps: Array) -> None:
    lanes = len(centre)
    sums = np.zeros((10, LANES))
    mean, m2, m4, ones, real, imaginary = sums[0], sums[1], sums[2], sums[3], sums[4:7], sums[7:]
    for s in range(SAMPLES):
        for n in range(lanes):
            mean[n] += samples[s, n]
            ones[n] += samples[s, n] >= centre[n]
        for order in range(3):
            harmonic = HARMONICS[s, order]
            for n in range(lanes):
                real[order, n] += harmonic.real if samples[s, n] >= centre[n] else 0.0
                imaginary[order, n] += harmonic.imag if samples[s, n] >= centre[n] else 0.0
    for n in range(lanes):
        mean[n] /= SAMPLES
    for s in range(SAMPLES):
        for n in range(lanes):
            square = (samples[s, n] - mean[n]) ** 2
            m2[n] += square
            m4[n] += square * square
    for n in range(lanes):
        # The sum over the sphere of the squared degree-1 part, whose root's real part is m2.
        power = 0j
        for a in range(3):
            for b in range(3):
                pair = complex(real[a, n], imaginary[a, n]) * complex(real[b, n], imaginary[b, n])
                power += GRAM[a, b] * pair
        flat = m2[n] / SAMPLES <= (precision * mean[n]) ** 2
        degree_0 = ones[n] * np.sqrt(SAMPLES) / (4 * np.pi)
        maps[0, first + n] = degree_0 if np.isfinite(mean[n]) else np.nan
        maps[1, first + n] = np.sqrt((abs(power) + power.real) / 2)
        maps[2, first + n] = np.nan if flat else SAMPLES * m4[n] / m2[n] ** 2 - 3
