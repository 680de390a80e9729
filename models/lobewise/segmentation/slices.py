"""Lungs and lesions in single axial slices, for data that has no volumes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.segmentation.networks import Networks, predict
from lobewise.segmentation.pipeline import read_lesions
from lobewise.segmentation.tasks import LEFT, LESIONS, RIGHT, windows
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.resample import resample_averaged, resample_linear, resample_mask

MIN_PIECE_MM2 = 150


def segment_slices(hu: NDArray[Any], pixel_mm: float, networks: Networks) -> tuple[Mask, Mask]:
    """Lungs (1 left, 2 right) and lesions of unrelated [n, y, x] slices in radiological view."""
    network = networks.lesions.for_single_slices()
    grid = Grid.from_spacing((1, *hu.shape[1:]), (pixel_mm, pixel_mm, 1))
    fine = Grid.from_bounds(*grid.bounds_mm(), (*LESIONS.spacing_xyz_mm[:2], 1))
    lungs, lesions = np.zeros((2, *hu.shape), np.uint8)
    for n, image in enumerate(hu.astype(np.float32)):
        inputs = windows(networks.batch(resample_averaged(image[None], grid, fine)))
        lung, lesion, kind = (array[0] for array in read_lesions(predict(network, inputs)))
        pieces, _ = ndimage.label(resample_linear(lung, fine, grid, fill=0)[0] > 0.5)
        inside = (pieces > 0) & (np.bincount(pieces.ravel()) * pixel_mm**2 >= MIN_PIECE_MM2)[pieces]
        lungs[n] = inside * _sides(inside)
        found = inside & (resample_linear(lesion, fine, grid, fill=0)[0] > 0.5)
        lesions[n] = resample_mask(kind, fine, grid)[0] * found
    return lungs, lesions


def _sides(lung: NDArray[np.bool_]) -> Mask:
    """Each column's side. The lungs part where the middle third of the picture holds least lung."""
    width = lung.shape[1]
    middle = np.arange(width // 3, width - width // 3)
    midline = middle[np.argmin(lung.sum(0)[middle] + np.abs(middle - width / 2) / width)]
    return np.where(np.arange(width) >= midline, np.uint8(LEFT), np.uint8(RIGHT))
