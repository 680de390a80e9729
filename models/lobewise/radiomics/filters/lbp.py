"""Rotation-invariant local binary patterns in 3D (Banerjee et al. 2012).

Around each voxel the image is sampled at 42 points of a unit sphere. Which samples reach the
voxel's own value gives a pattern, described by its spherical harmonics of degree 0 (m1) and
degree 1 (m2). The samples' excess kurtosis is the third map (k).
"""

from itertools import product
from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.filters.blocks import LANES, gather
from lobewise.radiomics.filters.spline import REACH, mirrored, spline_coefficients, spline_weights
from lobewise.radiomics.names import LBP_IMAGES
from lobewise.radiomics.region import Array, Region


def _icosphere() -> Array:
    """An icosahedron's vertices and the midpoints of its edges, in trimesh's order."""
    golden = (1 + 5**0.5) / 2
    signed = product(range(3), (golden, -golden), (-1, 1))
    corners = [np.roll([a, b, 0], shift) / np.sqrt(2 + golden) for shift, b, a in signed]
    middles = [(a + b) / 2 for n, a in enumerate(corners) for b in corners[:n] if a @ b > 0]
    points = np.array(corners + middles)
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def _harmonics(points: Array) -> tuple[Array, Array]:
    """Degrees 0 and 1, as [order, point]. pyradiomics exchanges the two angles, so this does."""
    azimuth, polar = np.arccos(points[:, 2]), np.arctan2(points[:, 1], points[:, 0])
    constant = np.full(len(points), 0.5 / np.sqrt(np.pi), complex)
    ring = np.sqrt(3 / (8 * np.pi)) * np.abs(np.sin(polar)) * np.exp(1j * azimuth)
    return constant[None], np.stack([ring.conj(), np.cos(polar) * np.sqrt(3) * constant, -ring])


SPHERE = _icosphere()
SAMPLES = len(SPHERE)
DEGREE_0, DEGREE_1 = _harmonics(SPHERE)
CUBE = 6  # The splines of all samples lie within 2 voxels before and 3 after the centre.
CHUNK = 16 * LANES  # Voxels whose samples are held at once, within the processor's cache.


def local_binary_patterns(image: Array, region: Region) -> dict[str, Array]:
    """The kurtosis is NaN where all samples are equal, unless they are so everywhere."""
    box = region.grown([REACH] * 3, image.shape)
    coefficients = spline_coefficients(image[box])
    tables = [
        mirrored(np.arange(size + CUBE) - 2, size) - part.start
        for part, size in zip(box, image.shape, strict=True)
    ]
    centres, floating = region.values(image).astype(float), image.dtype.kind == "f"
    # Degree 0 depends only on how many samples reach the centre.
    m1_of_count = _amplitude(np.tri(SAMPLES + 1, SAMPLES, -1, bool), DEGREE_0)
    m1, m2, k = maps = np.empty((3, region.size))
    for first in range(0, region.size, CHUNK):
        chunk = slice(first, first + CHUNK)
        zyx = region.zyx[:, chunk].copy()
        samples = _sample(coefficients, *tables, zyx, image.shape, centres[chunk], floating)
        if not np.isfinite(samples).all():
            return dict.fromkeys(LBP_IMAGES, np.full(region.size, np.inf))
        samples = _as_stored(samples, image.dtype)
        pattern = samples >= centres[chunk, None]
        m1[chunk] = m1_of_count[pattern.sum(axis=1)]
        m2[chunk] = _amplitude(pattern, DEGREE_1)
        k[chunk] = _excess_kurtosis(samples)
    if np.isnan(k).all():
        k[:] = -3  # A flat region's kurtosis is 0, as among the first-order features.
    return dict(zip(LBP_IMAGES, maps, strict=True))


def _as_stored(samples: Array, dtype: np.dtype[Any]) -> Array:
    """SciPy stores the samples in the image's own type, rounding halves away from zero."""
    if dtype.kind == "f":
        return samples.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    return np.trunc(samples + np.copysign(0.5, samples)).clip(float(limits.min), float(limits.max))


def _amplitude(pattern: Array, harmonics: Array) -> Array:
    """The root of the summed squares of each pattern's part in one degree: its real part."""
    orders = zip(_project(pattern, harmonics), harmonics, strict=True)
    part, *others = (coefficient * harmonic[:, None] for coefficient, harmonic in orders)
    for other in others:
        part += other
    return np.sqrt(np.square(part, out=part).sum(axis=0)).real


@kernel
def _project(pattern: Array, harmonics: Array) -> Array:
    """For each order and voxel, the harmonic summed over the points that the pattern sets."""
    coefficients = np.empty((len(harmonics), len(pattern)), np.complex128)
    points = np.empty(SAMPLES + 1, np.uint8)
    for voxel in range(len(pattern)):
        count = 0
        for s in range(SAMPLES):
            points[count] = s
            count += pattern[voxel, s]
        for order in range(len(harmonics)):
            total = 0j
            for n in range(count):
                total += harmonics[order, points[n]]
            coefficients[order, voxel] = total
    return coefficients


def _excess_kurtosis(samples: Array) -> Array:
    with np.errstate(all="ignore"):
        mean = samples.mean(axis=1)
        squares = np.square(samples - mean[:, None])
        m2, m4 = squares.mean(axis=1), np.square(squares).mean(axis=1)
        return np.where(m2 <= (np.finfo(samples.dtype).eps * mean) ** 2, np.nan, m4 / m2**2 - 3)


@kernel
def _sample(
    coefficients: Array,
    zs: Array,
    ys: Array,
    xs: Array,
    zyx: Array,
    shape: Any,
    centres: Array,
    floating: bool,
) -> Array:
    """The spline at each point of each voxel's sphere, and 0 outside the image."""
    cubes = np.zeros((CUBE, CUBE, CUBE, LANES))
    block, samples = np.empty((SAMPLES, LANES)), np.empty((len(centres), SAMPLES))
    for first in range(0, len(centres), LANES):
        gather(coefficients, zs, ys, xs, zyx, first, cubes)
        _interpolate(cubes, block)
        for lane in range(min(LANES, len(centres) - first)):
            z, y, x = zyx[0, first + lane], zyx[1, first + lane], zyx[2, first + lane]
            if floating:
                _settle_ties(cubes, lane, z, y, x, centres[first + lane], block)
            if not (0 < z < shape[0] - 1 and 0 < y < shape[1] - 1 and 0 < x < shape[2] - 1):
                _blank_outside(lane, (z, y, x), shape, block)
            for s in range(SAMPLES):
                samples[first + lane, s] = block[s, lane]
    return samples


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
