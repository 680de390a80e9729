"""Lungs, lesions and lobes of one scan."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.segmentation import tasks
from lobewise.segmentation.cavities import Cavities, Field, find_cavities
from lobewise.segmentation.checks import check_anatomy
from lobewise.segmentation.coverage import Flags
from lobewise.segmentation.lobes import read_lobes
from lobewise.segmentation.networks import Networks, predict
from lobewise.segmentation.pieces import join_lobes
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.segmentation.specks import drop_specks
from lobewise.segmentation.tasks import LEFT, LESIONS, LOBES, RIGHT
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_linear, resample_mask

BEYOND_CUT_MM = 36  # the lobe network knows a cut lung by the empty space beyond it
# The lesion network places the pleura more exactly, but only the lung network sees the whole body.
COARSE_WEIGHT = 0.35
REACH_VOXELS = 4  # how far beyond the coarse lungs the lesion network may find lung
OBSCURED_SHARE = 0.1  # of a cavity; a middle lobe fills a little more
HALF_AIR_HU = -450
MIN_PLEURA_ML = 5  # on one side; less has spilled over from the other


@torch.inference_mode()
def segment(volume: Volume, networks: Networks) -> Segmentation:
    """Find the pleural cavities in the whole scan, then lesions and lobes in the chest alone."""
    field = FieldOfView.from_volume(volume)
    cavities = find_cavities(volume, field, networks)
    coarse, whole = cavities.grid, cavities.coverage is not Coverage.PARTIAL
    distance, nearest = ndimage.distance_transform_edt(cavities.sides == 0, return_indices=True)
    nearest_side = cavities.sides[tuple(nearest)]
    obscured = [side for side in (LEFT, RIGHT) if cavities.obscured_share(side) >= OBSCURED_SHARE]
    plain = [side for side in (LEFT, RIGHT) if whole and side not in obscured]
    low, high = coarse.bounds_mm()
    chest, fine = (Grid.from_bounds(low, high, mm) for mm in (1.0, LESIONS.spacing_xyz_mm))
    beyond = np.array([0, 0, 0 if whole else BEYOND_CUT_MM])
    medium = Grid.from_bounds(low - beyond, high + beyond, LOBES.spacing_xyz_mm)

    lung, lesion, kind = _find_lesions(volume, fine, cavities, networks)
    lung *= resample_mask((distance <= REACH_VOXELS).view(np.uint8), coarse, fine)
    lung *= field.covers(fine)
    drop_specks(lesion, lung, fine)

    side = resample_mask(nearest_side, coarse, medium)
    nearest_lobe, certainty = _find_lobes(
        volume, medium, side, _likely(lung, fine, medium), plain, networks
    )
    image = Volume(resample_linear(volume.hu, volume.grid, chest), chest)
    in_lung = _likely(lung, fine, chest)
    lobes = resample_mask(nearest_lobe, medium, chest) * in_lung
    join_lobes(lobes, plain)
    if not lobes.any():
        raise DeclinedError("no lungs were found in the scan")
    warnings = cavities.warnings + (
        check_anatomy(lobes, chest, certainty, obscured) if whole else []
    )

    lesions = resample_mask(kind, fine, chest) * (_likely(lesion, fine, chest) & (lobes > 0))
    found = Segmentation(image, lobes, lesions, cavities.coverage, tuple(warnings))
    if not networks.finds_pleura:
        return found
    left = resample_mask(nearest_side, coarse, chest) == LEFT
    return replace(found, pleura=_pleura(cavities, image, in_lung, left), pleura_left=left)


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


def _find_lesions(
    volume: Volume, grid: Grid, cavities: Cavities, networks: Networks
) -> tuple[Field, Field, Mask]:
    """As `read_lesions`, but where there is no aerated lung to go by, the cavities decide."""

    def fine(chance: NDArray[np.generic]) -> Field:
        return resample_linear(chance.astype(np.float32), cavities.grid, grid, fill=0)

    hu = resample_averaged(volume.hu, volume.grid, grid)
    batch = networks.batch(hu)
    _blur(batch, 2, _missing_blur(volume.grid, grid))
    lung, lesion, kind = (
        a[0] for a in read_lesions(predict(networks.lesions, tasks.windows(batch)))
    )
    coarse_lung = fine(cavities.lung)
    lung += COARSE_WEIGHT * (coarse_lung - lung)
    if cavities.airless.any():
        airless = fine(cavities.airless)
        dense = ((airless > 0) & (hu > HALF_AIR_HU)) | (airless > 0.9)
        lung[dense] = np.maximum(lung[dense], coarse_lung[dense])
        lesion[dense], kind[dense] = 1, Lesion.CONSOLIDATION
    if cavities.fluid.any():
        lung *= 1 - fine(cavities.fluid) * (hu > HALF_AIR_HU)
    if cavities.air.any():
        lung *= 1 - fine(ndimage.maximum_filter(cavities.air, 3) * (cavities.lung < 0.5))
    return lung, lesion, kind


def _pleura(cavities: Cavities, image: Volume, lung: Flags, left: Flags) -> Mask:
    """The coarse fluid and air, with the borders that the image and the lungs give them."""
    pleura = np.zeros(lung.shape, np.uint8)
    for label, chance in ((Pleura.FLUID, cavities.fluid), (Pleura.AIR, cavities.air)):
        if chance.any():
            fits = (image.hu > HALF_AIR_HU) == (label is Pleura.FLUID)
            found = _likely(chance, cavities.grid, image.grid) & fits & ~lung
            for part in (found & left, found & ~left):
                if np.count_nonzero(part) * image.grid.voxel_ml >= MIN_PLEURA_ML:
                    pleura[part] = label
    return pleura


def _find_lobes(
    volume: Volume,
    grid: Grid,
    side: Mask,
    lung: NDArray[np.bool_],
    plain: list[int],
    networks: Networks,
) -> tuple[Mask, dict[Lobe, float]]:
    hu = networks.batch(resample_averaged(volume.hu, volume.grid, grid))
    sides = side * lung
    inputs = tasks.lobe_inputs(hu, networks.batch(sides), tasks.lung_centres(sides))
    return read_lobes(_without_checkerboard(predict(networks.lobes, inputs)[0]), side, sides, plain)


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
