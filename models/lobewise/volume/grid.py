"""Where an array's voxels lie in the patient."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

AIR_HU = -1024

Mask = NDArray[np.uint8]
Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """A regular lattice in patient space. It may be oblique, mirrored or sheared.

    Arrays are indexed [z, y, x]. `affine` takes the index (x, y, z, 1) to DICOM's LPS millimetres.
    """

    shape_zyx: tuple[int, ...]
    affine: NDArray[np.float64]

    @classmethod
    def from_spacing(
        cls, shape_zyx: tuple[int, ...], spacing_xyz_mm: ArrayLike, origin_mm: ArrayLike = 0.0
    ) -> Self:
        """An upright grid: x runs to the patient's left, y to the back and z to the head."""
        affine = np.eye(4)
        affine[:3, :3] *= np.asarray(spacing_xyz_mm)
        affine[:3, 3] = origin_mm
        return cls(tuple(int(size) for size in shape_zyx), affine)

    @classmethod
    def from_bounds(cls, low_mm: ArrayLike, high_mm: ArrayLike, spacing_xyz_mm: ArrayLike) -> Self:
        """The upright grid whose voxels tile a box, centred on it."""
        low, high, spacing = (np.asarray(a, float) for a in (low_mm, high_mm, spacing_xyz_mm))
        size_xyz = np.maximum(np.round((high - low) / spacing), 1)
        origin = (low + high - (size_xyz - 1) * spacing) / 2
        return cls.from_spacing(tuple(size_xyz[::-1]), spacing, origin)

    @property
    def spacing_xyz_mm(self) -> NDArray[np.float64]:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3]))) / 1000

    def to_patient(self, index_xyz: ArrayLike) -> NDArray[np.float64]:
        """LPS millimetres of one or many, possibly fractional, indices."""
        return np.asarray(index_xyz, float) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, point_mm: ArrayLike) -> NDArray[np.float64]:
        """Fractional (x, y, z) indices of one or many points."""
        offset = np.asarray(point_mm, float) - self.affine[:3, 3]
        return offset @ np.linalg.inv(self.affine[:3, :3]).T

    def bounds_mm(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The low and high corners of the upright box around every voxel."""
        edges = [(-0.5, size - 0.5) for size in self.shape_zyx[::-1]]
        corners = self.to_patient(list(product(*edges)))
        return corners.min(axis=0), corners.max(axis=0)

    def crop(self, box_zyx: Box) -> "Grid":
        """The grid of `array[box_zyx]`."""
        kept = [range(size)[part] for part, size in zip(box_zyx, self.shape_zyx, strict=True)]
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([axis.start for axis in kept[::-1]])
        affine[:3, :3] *= [axis.step for axis in kept[::-1]]
        return Grid(tuple(len(axis) for axis in kept), affine)


def bounding_box(mask: NDArray[np.generic], margin: int = 0) -> Box:
    """The smallest box around the non-zero voxels of a mask that has some, plus a margin."""
    box = []
    for axis, size in enumerate(mask.shape):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        used = np.flatnonzero(mask.any(axis=others))
        mask = mask[(slice(None),) * axis + (slice(used[0], used[-1] + 1),)]  # Less to search next.
        box.append(slice(max(int(used[0]) - margin, 0), min(int(used[-1]) + 1 + margin, size)))
    return tuple(box)
