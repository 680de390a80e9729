"""Size and shape of the mask."""

from functools import reduce

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.mesh import area_and_volume
from lobewise.radiomics.region import Array, Region


def shape_features(region: Region, spacing_zyx_mm: Array) -> dict[str, float]:
    area, volume = area_and_volume(region.padded, spacing_zyx_mm)
    least, minor, major = _axis_lengths(region, spacing_zyx_mm)
    vertices = _surface_vertices(region, (0, 1, 2))
    hulls, widths = zip(
        *(_plane_hulls(vertices, axis, spacing_zyx_mm / 2) for axis in range(3)), strict=True
    )
    # A vertex of the 3D hull is on the hull of each of the three planes through it.
    sizes = vertices.max(axis=1) + 1
    corners = reduce(np.intersect1d, (np.ravel_multi_index(hull, sizes) for hull in hulls))
    corners_mm = np.stack(np.unravel_index(corners, sizes), axis=1) * spacing_zyx_mm / 2
    sphericity = np.cbrt(36 * np.pi * volume**2) / area
    return {
        "Compactness1": volume / (np.sqrt(np.pi) * area**1.5),
        "Compactness2": sphericity**3,
        "Elongation": minor / major,
        "Flatness": least / major,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": widths[1],
        "Maximum2DDiameterRow": widths[2],
        "Maximum2DDiameterSlice": widths[0],
        "Maximum3DDiameter": _diameter(corners_mm),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "SphericalDisproportion": 1 / sphericity,
        "Sphericity": sphericity,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "VoxelVolume": region.size * spacing_zyx_mm.prod(),
    }


def shape_2d_features(region: Region, spacing_zyx_mm: Array, normal: int) -> dict[str, float]:
    """For a mask that is one voxel thick along the axis `normal`."""
    axes = tuple(axis for axis in range(3) if axis != normal)
    height, width = spacing_zyx_mm[list(axes)]
    perimeter, surface = _marching_squares(np.moveaxis(region.padded, normal, 0)[1], height, width)
    _, minor, major = _axis_lengths(region, spacing_zyx_mm)
    _, diameter = _plane_hulls(_surface_vertices(region, axes), normal, spacing_zyx_mm / 2)
    sphericity = 2 * np.sqrt(np.pi * surface) / perimeter
    return {
        "Elongation": minor / major,
        "MajorAxisLength": major,
        "MaximumDiameter": diameter,
        "MeshSurface": surface,
        "MinorAxisLength": minor,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / surface,
        "PixelSurface": region.size * height * width,
        "SphericalDisproportion": 1 / sphericity,
        "Sphericity": sphericity,
    }


def _marching_squares(padded: Array, height: float, width: float) -> tuple[float, float]:
    """The outline's length and the area inside it. Pixels that share only a corner stay apart."""
    a, b, c, d = padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]
    inside = np.sum([a, b, c, d], axis=0, dtype=np.uint8)
    level, upright, crossed = (np.count_nonzero((inside == 2) & (a == n)) for n in (b, c, d))
    convex = np.count_nonzero(inside == 1) + 2 * crossed
    concave = np.count_nonzero(inside == 3)
    perimeter = level * width + upright * height + (convex + concave) * np.hypot(height, width) / 2
    return perimeter, (np.count_nonzero(padded) + (concave - convex) / 8) * height * width


def _axis_lengths(region: Region, spacing_zyx_mm: Array) -> Array:
    """Four standard deviations along each principal axis, shortest first."""
    centred = region.zyx - region.zyx.mean(axis=1, keepdims=True)
    covariance = np.einsum("iv,jv->ij", centred, centred) / region.size
    variances = np.linalg.eigvalsh(covariance * np.outer(spacing_zyx_mm, spacing_zyx_mm))
    return 4 * np.sqrt(np.maximum(variances, 0))


def _surface_vertices(region: Region, axes: tuple[int, ...]) -> Array:
    """The centres of the exposed voxel faces, as [3, n] in half voxels."""
    faces = []
    for axis in axes:
        for side in (-1, 1):
            exposed = ~region.padded.take(region.flat + side * region.strides[axis])
            centres = 2 * (region.zyx[:, exposed] - region.corner_zyx[:, None]) + 1
            centres[axis] += side
            faces.append(centres)
    return np.concatenate(faces, axis=1)


def _plane_hulls(vertices: Array, normal: int, unit_zyx_mm: Array) -> tuple[Array, float]:
    """The vertices on the convex hull of their plane, and the widest hull's diameter."""
    order = [normal, *(axis for axis in range(3) if axis != normal)]
    sizes = vertices.max(axis=1)[order] + 1
    keys = np.sort(np.ravel_multi_index(vertices[order], sizes))
    points = np.stack(np.unravel_index(keys, sizes), axis=1)
    on_hull, diameter = _scan_planes(points, unit_zyx_mm[order])
    return points[on_hull].T[np.argsort(order)], diameter


@kernel
def _scan_planes(points: Array, unit_mm: Array) -> tuple[Array, float]:
    """Andrew's monotone chain over sorted (plane, u, v) points."""
    on_hull, diameter = np.zeros(len(points), np.bool_), 0.0
    chain, hull_mm = np.empty(len(points), np.int64), np.empty((2 * len(points), 3))
    start = 0
    while start < len(points):
        stop, corners = start, 0
        while stop < len(points) and points[stop, 0] == points[start, 0]:
            stop += 1
        for side in (-1, 1):
            size = 0
            for c in range(start, stop):
                while size > 1 and side * _turn(points, chain[size - 2], chain[size - 1], c) <= 0:
                    size -= 1
                chain[size] = c
                size += 1
            for c in chain[:size]:
                on_hull[c] = True
                for axis in range(3):
                    hull_mm[corners, axis] = points[c, axis] * unit_mm[axis]
                corners += 1
        diameter = max(diameter, _diameter(hull_mm[:corners]))
        start = stop
    return on_hull, diameter


@kernel(inline="always")
def _turn(p: Array, a: int, b: int, c: int) -> int:
    return (p[b, 1] - p[a, 1]) * (p[c, 2] - p[a, 2]) - (p[b, 2] - p[a, 2]) * (p[c, 1] - p[a, 1])


@kernel
def _diameter(p: Array) -> float:
    longest = 0.0
    for a in range(len(p)):
        for b in range(a):
            dz, dy, dx = p[a, 0] - p[b, 0], p[a, 1] - p[b, 1], p[a, 2] - p[b, 2]
            longest = max(longest, dz * dz + dy * dy + dx * dx)
    return np.sqrt(longest)
