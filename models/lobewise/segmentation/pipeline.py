"""Lungs, lesions and lobes of one scan."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lesion, Lobe
from lobewise.segmentation import tasks
from lobewise.segmentation.checks import check_anatomy, check_coverage
from lobewise.segmentation.lobes import read_lobes
from lobewise.segmentation.networks import Networks, predict
from lobewise.segmentation.pieces import join_lobes, keep_lungs
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.segmentation.tasks import LEFT, LESIONS, LOBES, LUNGS, RIGHT
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_linear, resample_mask

Field = NDArray[np.float32]

MARGIN_MM = 18
BEYOND_CUT_MM = 36  # the lobe network knows a cut lung by the empty space beyond it
# The lesion network places the pleura more exactly, but only the lung network sees the whole body.
COARSE_WEIGHT = 0.35
REACH_VOXELS = 4  # how far beyond the coarse lungs the lesion network may find lung


@torch.inference_mode()
def segment(volume: Volume, networks: Networks) -> Segmentation:
    """Find the lungs in the whole scan, then their lesions and lobes in the chest alone."""
    body = Grid.from_bounds(*volume.grid.bounds_mm(), LUNGS.spacing_xyz_mm)
    field = FieldOfView.from_volume(volume)
    sides, coarse_lung = _find_lungs(volume, body, field, networks)
    coverage, warnings = check_coverage(sides, body, volume.grid, field)

    box = bounding_box(sides, margin=round(MARGIN_MM / LUNGS.spacing_xyz_mm[0]))
    coarse, sides, coarse_lung = body.crop(box), sides[box], coarse_lung[box]
    distance, nearest = ndimage.distance_transform_edt(sides == 0, return_indices=True)
    nearest_side = sides[tuple(nearest)]
    whole = coverage is not Coverage.PARTIAL
    low, high = coarse.bounds_mm()
    chest, fine = (Grid.from_bounds(low, high, mm) for mm in (1.0, LESIONS.spacing_xyz_mm))
    beyond = np.array([0, 0, 0 if whole else BEYOND_CUT_MM])
    medium = Grid.from_bounds(low - beyond, high + beyond, LOBES.spacing_xyz_mm)

    hu = networks.batch(resample_averaged(volume.hu, volume.grid, fine))
    _blur(hu, 2, _missing_blur(volume.grid, fine))
    lung, lesion, kind = (a[0] for a in read_lesions(predict(networks.lesions, tasks.windows(hu))))
    lung += COARSE_WEIGHT * (resample_linear(coarse_lung, coarse, fine, fill=0) - lung)
    lung *= resample_mask((distance <= REACH_VOXELS).view(np.uint8), coarse, fine) & field.covers(
        fine
    )

    side = resample_mask(nearest_side, coarse, medium)
    nearest_lobe, certainty = _find_lobes(
        volume, medium, side, _likely(lung, fine, medium), whole, networks
    )
    lobes = resample_mask(nearest_lobe, medium, chest) * _likely(lung, fine, chest)
    join_lobes(lobes, whole)
    if not lobes.any():
        raise DeclinedError("no lungs were found in the scan")
    if whole:
        warnings += check_anatomy(lobes, chest, certainty)

    lesions = resample_mask(kind, fine, chest) * (_likely(lesion, fine, chest) & (lobes > 0))
    image = Volume(resample_linear(volume.hu, volume.grid, chest), chest)
    return Segmentation(image, lobes, lesions, coverage, tuple(warnings))


def read_lesions(logits: Tensor) -> tuple[Field, Field, Mask]:
    """The chance of lung, the chance of lesion given lung, and the likelier kind of lesion."""
    background, clear, ground_glass, consolidation = logits.float().unbind(1)
    lesion = torch.logaddexp(ground_glass, consolidation)
    lung = torch.logaddexp(clear, lesion)
    dense = (consolidation > ground_glass).cpu().numpy()
    kind = np.where(dense, np.uint8(Lesion.CONSOLIDATION), np.uint8(Lesion.GROUND_GLASS))
    return (
        (lung - background).sigmoid().cpu().numpy(),
        (lesion - clear).sigmoid().cpu().numpy(),
        kind,
    )


def _find_lungs(
    volume: Volume, grid: Grid, field: FieldOfView, networks: Networks
) -> tuple[Mask, Field]:
    hu = networks.batch(resample_averaged(volume.hu, volume.grid, grid))
    chance = predict(networks.lungs, tasks.windows(hu))[0].float().softmax(0).cpu().numpy()
    lung = 1 - chance[0]
    side = np.where(chance[LEFT] > chance[RIGHT], np.uint8(LEFT), np.uint8(RIGHT))
    # Where the field cuts the chest wall away, the padding beyond it passes for lung.
    sides = keep_lungs(side * (lung > 0.5) * field.covers(grid), grid)
    if not sides.any():
        raise DeclinedError("no lungs were found in the scan")
    return sides, lung


def _find_lobes(
    volume: Volume, grid: Grid, side: Mask, lung: NDArray[np.bool_], whole: bool, networks: Networks
) -> tuple[Mask, dict[Lobe, float]]:
    hu = networks.batch(resample_averaged(volume.hu, volume.grid, grid))
    sides = side * lung
    inputs = tasks.lobe_inputs(hu, networks.batch(sides), tasks.lung_centres(sides))
    return read_lobes(_without_checkerboard(predict(networks.lobes, inputs)[0]), side, sides, whole)


def _without_checkerboard(logits: Tensor) -> Tensor:
    """Blur by (1, 2, 1), which cancels the pattern that stem cells leave where no fissure shows."""
    for axis in (1, 2, 3):
        _blur(logits, axis, 0.5)
    return logits


def _missing_blur(source: Grid, target: Grid) -> float:
    """The variance that makes thin slices as soft in z as slices of the target's own thickness.

    Those are interpolated, as every training patch is, which adds a sixth of their spacing squared.
    """
    ratio = np.abs(source.affine[2, :3]).max() / target.spacing_xyz_mm[2]
    return float(max(1 - ratio**2, 0) / 6)


def _blur(values: Tensor, axis: int, variance: float) -> None:
    """Mix each value with its two neighbours, in place. The variance is in voxels squared."""
    inner = values.shape[axis] - 2
    before, middle, after = (values.narrow(axis, start, inner) for start in range(3))
    middle.lerp_(torch.lerp(before, after, 0.5), variance)


def _likely(chance: Field, source: Grid, target: Grid) -> NDArray[np.bool_]:
    return resample_linear(chance, source, target, fill=0) > 0.5
