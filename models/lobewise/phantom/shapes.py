"""Shapes as signed distances in millimetres, negative inside."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter

from lobewise.jit import kernel

Array = NDArray[Any]
# Rows of x, y, z and radius at one end, then the same at the other.
Tubes = NDArray[np.float64]

# The anatomy is modelled on this lattice, in LPS with the carina at the origin's height.
STEP_MM = 3.0
LOW_MM = (-186.0, -138.0, -201.0)
HIGH_MM = (186.0, 162.0, 126.0)
XS, YS, ZS = (
    np.arange(low, high + 1, STEP_MM, dtype=np.float32)
    for low, high in zip(LOW_MM, HIGH_MM, strict=True)
)
Z, Y, X = np.ix_(ZS, YS, XS)
SHAPE = (ZS.size, YS.size, XS.size)


@dataclass(frozen=True)
class Field:
    """Values on a lattice that starts at LOW_MM. It repeats, which only noise relies on."""

    values: Array
    step_mm: float = STEP_MM

    def plane(self, xs: Array, ys: Array, z: float) -> Array:
        """Trilinear samples on one axial plane."""
        values = self.values
        for axis, at, low in (
            (0, np.float32(z), LOW_MM[2]),
            (1, xs, LOW_MM[0]),
            (0, ys, LOW_MM[1]),
        ):
            weight, index = np.modf((at - low) / np.float32(self.step_mm))
            near, far = (values.take(index.astype(int) + i, axis, mode="wrap") for i in (0, 1))
            values = near + (far - near) * (weight[:, None] if at is ys else weight)
        return values


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> Array:
    """Periodic noise of unit variance."""
    noise = gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return noise / noise.std()


def profile(z: ArrayLike, heights_mm: Sequence[float], values: Sequence[float]) -> Array:
    """A smooth curve through a table of values by height."""
    at = np.clip(z, heights_mm[0], heights_mm[-1])
    return PchipInterpolator(heights_mm, values)(at).astype(np.float32)


def as_distance(level: Array) -> Array:
    """Scale a function so that near its zeros it is the distance to them."""
    level = np.broadcast_to(level, SHAPE).astype(np.float32)
    slope = np.sqrt(sum(part**2 for part in np.gradient(level, STEP_MM)))
    return np.clip(level / np.maximum(slope, 1e-4), -60, 60)


def blend(shapes: Sequence[Array], fillet_mm: float) -> Array:
    """The union of shapes, with its creases rounded."""

    def union(a: Array, b: Array) -> Array:
        return np.minimum(a, b) - np.maximum(fillet_mm - np.abs(a - b), 0) ** 2 / (4 * fillet_mm)

    return reduce(union, shapes)


def carve(shape: Array, hole: Array, fillet_mm: float) -> Array:
    return -blend([-shape, hole], fillet_mm)


def ellipsoid(centre: Sequence[float], radii: Sequence[float], turn_deg: float = 0) -> Array:
    """An ellipsoid, turned about the z axis."""
    x, y, z = X - centre[0], Y - centre[1], Z - centre[2]
    cos, sin = np.cos(np.radians(turn_deg), dtype="f"), np.sin(np.radians(turn_deg), dtype="f")
    across = ((x * cos + y * sin) / radii[0]) ** 2 + ((y * cos - x * sin) / radii[1]) ** 2
    return (np.sqrt(across + (z / radii[2]) ** 2) - 1) * min(radii)


def tube(*knots: Sequence[float]) -> Tubes:
    """A smooth tube through knots of x, y, z and radius."""
    along = np.linspace(0, len(knots) - 1, 3 * len(knots) - 2)
    points = PchipInterpolator(np.arange(len(knots)), knots)(along)
    return np.hstack([points[:-1], points[1:]])


def solid(tubes: Tubes) -> Array:
    """Tubes on the lattice."""
    return np.stack([tube_distance(tubes, XS, YS, float(z), 16.0) for z in ZS])


@kernel
def tube_distance(tubes: Tubes, xs: Array, ys: Array, z: float, reach_mm: float) -> Array:
    """The distance to the nearest tube on one axial plane, where it is under `reach_mm`."""
    out = np.full((ys.size, xs.size), reach_mm, np.float32)
    for row in range(len(tubes)):
        x0, y0, z0, r0, x1, y1, z1, r1 = tubes[row]
        margin = max(r0, r1) + reach_mm
        if not min(z0, z1) - margin < z < max(z0, z1) + margin:
            continue
        dx, dy, dz = x1 - x0, y1 - y0, z1 - z0
        inverse = 1 / (dx * dx + dy * dy + dz * dz + 1e-9)
        left = np.searchsorted(xs, min(x0, x1) - margin)
        right = np.searchsorted(xs, max(x0, x1) + margin)
        front = np.searchsorted(ys, min(y0, y1) - margin)
        for j in range(front, np.searchsorted(ys, max(y0, y1) + margin)):
            for i in range(left, right):
                px, py, pz = xs[i] - x0, ys[j] - y0, z - z0
                t = min(max((px * dx + py * dy + pz * dz) * inverse, 0.0), 1.0)
                off = (px - t * dx) ** 2 + (py - t * dy) ** 2 + (pz - t * dz) ** 2
                out[j, i] = min(out[j, i], np.sqrt(off) - r0 - t * (r1 - r0))
    return out
