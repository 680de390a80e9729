"""A labelled scan in the compact form that training holds in memory."""

from dataclasses import dataclass

import numpy as np

from lobewise.segmentation.pipeline import MARGIN_MM
from lobewise.segmentation.tasks import LOBES, LUNGS, Task
from lobewise.volume.grid import AIR_HU, Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_mask

# One byte a voxel. Steps of 16 HU lie below the noise of lung CT.
STEP_HU = 16
TOP_HU = 160


@dataclass(frozen=True, eq=False)
class Case:
    """`steps` counts `STEP_HU` above air. `bits` holds each voxel's allowed classes."""

    steps: Mask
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
    hu = resample_averaged(volume.hu, volume.grid, target).clip(AIR_HU, TOP_HU)
    steps = np.rint((hu - AIR_HU) / STEP_HU).astype(np.uint8)
    bits = resample_mask(bits, volume.grid, target)
    bits[bits == 0] = 1  # the corners around an oblique scan are background
    return Case(steps, bits, tuple(spacing.tolist()), weight)
