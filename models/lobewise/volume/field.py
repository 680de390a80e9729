"""The part of a volume that was scanned. The rest is padding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume

_SLICES_COMPARED = 12
_PLANE_STEP = 5


@dataclass(frozen=True)
class FieldOfView:
    """The round field that a scanner reconstructs."""

    x_mm: float
    y_mm: float
    radius_mm: float

    @classmethod
    def from_volume(cls, volume: Volume) -> Self:
        """Padding has many values, but it alone is the same on every slice."""
        grid = volume.grid
        axial = 2 - int(np.abs(grid.affine[2, :3] / grid.spacing_xyz_mm).argmax())
        stack = np.moveaxis(volume.hu, axial, 0)
        varies = (stack[:: len(stack) // _SLICES_COMPARED + 1] != stack[0]).any(axis=0)
        spacing = np.delete(grid.spacing_xyz_mm[::-1], axial)
        rows, columns = (
            (np.arange(size) - (size - 1) / 2) * step
            for size, step in zip(varies.shape, spacing, strict=True)
        )
        radius_mm = np.hypot(rows[:, None], columns)[varies].max(initial=0) + spacing.max() / 2
        x_mm, y_mm, _ = np.mean(grid.bounds_mm(), axis=0)
        return cls(x_mm, y_mm, radius_mm)

    def covers(self, upright: Grid) -> NDArray[np.bool_]:
        """For each [y, x] of the grid, whether it lies within the field."""
        x, y = (
            upright.affine[axis, 3] + upright.affine[axis, axis] * np.arange(size)
            for axis, size in enumerate(upright.shape_zyx[:0:-1])
        )
        return np.hypot(x - self.x_mm, y[:, None] - self.y_mm) <= self.radius_mm


def scanned_bounds(volume: Volume) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The corners of the box that is left without the blank planes, in any direction."""
    box = []
    for axis in range(3):
        planes = np.moveaxis(volume.hu, axis, 0)[:, ::_PLANE_STEP, ::_PLANE_STEP]
        blank = planes.min(axis=(1, 2)) == planes.max(axis=(1, 2))
        runs = [run for (run,) in ndimage.find_objects(ndimage.label(~blank)[0])]
        box.append(max(runs, key=lambda run: run.stop - run.start, default=slice(None)))
    return volume.grid.crop(tuple(box)).bounds_mm()


def zero_padding(hu: NDArray[np.float32]) -> NDArray[np.bool_]:
    """What a resampler has filled with 0 around a turned scan, and would pass for water."""
    zero = hu == 0
    if not zero[np.ix_(*[[0, -1]] * 3)].any():
        return np.zeros_like(zero)
    return ndimage.maximum_filter(ndimage.minimum_filter(zero, 2), 5)
