"""A labelled scan in the compact form that training holds in memory."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lobewise.segmentation.cavities import MARGIN_MM
from lobewise.segmentation.tasks import LOBES, LUNGS, TISSUE_CLIP_HU, Task
from lobewise.volume.grid import AIR_HU, Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_mask


@dataclass(frozen=True, eq=False)
class Case:
    """`bits` holds each voxel's allowed classes."""

    hu: NDArray[np.int16]
    bits: Mask
    spacing_xyz_mm: tuple[float, ...]
    weight: float = 1.0


def make_case(volume: Volume, bits: Mask, task: Task, weight: float = 1.0) -> Case:
    """Bring a scan upright, no finer than the task needs, and cropped as the pipeline crops it."""
    grid = volume.grid
    lung = (bits & 1) == 0
    if task is not LUNGS and lung.any():
        margin_mm = 3 if task is LOBES else MARGIN_MM
        margin = round(margin_mm / grid.spacing_xyz_mm.min())
        # Slices that may hold lung stay, even if their labels do not outline it.
        slices = bounding_box(bits != 1, round(margin_mm / grid.spacing_xyz_mm[2]))[0]
        grid = grid.crop((slices, *bounding_box(lung, margin)[1:]))
    spacing = np.maximum(np.abs(grid.affine[:3, :3]).max(axis=1), task.spacing_xyz_mm)
    target = Grid.from_bounds(*grid.bounds_mm(), spacing)
    hu = resample_averaged(volume.hu, volume.grid, target).clip(AIR_HU, TISSUE_CLIP_HU[1])
    bits = resample_mask(bits, volume.grid, target)
    bits[bits == 0] = 1  # the corners around an oblique scan are background
    return Case(np.rint(hu).astype(np.int16), bits, tuple(spacing.tolist()), weight)
