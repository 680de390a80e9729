"""Coarse axial pictures, the form in which the reference cohort was published.

Each is the box around the body, squeezed to 128 pixels square, with no scale. A new study is cut
down to the same form, and both then go through `standardise` and `segment_pictures`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from lobewise.segmentation.networks import Networks
from lobewise.segmentation.slices import segment_slices
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear

SIDE = 128
SLAB_MM = 5
BODY_WIDTH_MM = 340
PIXEL_MM = 2.5
BORDER_PX = 4
# The narrowest window in the cohort, which is also that of most of its COVID-19 scans. Anything
# denser is white there, so it has to be white everywhere.
WINDOW_HU = (-1000, -200)
RAMP_HU = 50
MUSCLE_HU = 40

Plane = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Picture:
    """Approximate HU, and the size of the body box in any unit that the whole scan shares."""

    hu: Plane
    width: float
    height: float


def standardise(pictures: Sequence[Picture]) -> Plane:
    """One scan's pictures in the common window and scale, each centred in air, as [n, y, x]."""
    sizes = _sizes_yx(pictures)
    shape = sizes.max(axis=0) + 2 * BORDER_PX
    planes = np.full((len(pictures), *shape), WINDOW_HU[0], np.float32)
    for plane, picture, (height, width) in zip(planes, pictures, sizes, strict=True):
        top, left = (shape - (height, width)) // 2
        inner = _resize(picture.hu.clip(*WINDOW_HU), width, height, Image.Resampling.BILINEAR)
        plane[top : top + height, left : left + width] = inner
    return planes


def locate(pictures: Sequence[Picture], boxes: Sequence[Grid]) -> list[Grid]:
    """Where each standardised picture's pixels truly lie, given the grids of the body boxes."""
    sizes = _sizes_yx(pictures)
    shape = sizes.max(axis=0) + 2 * BORDER_PX
    grids = []
    for box, size in zip(boxes, sizes, strict=True):
        low, high = box.bounds_mm()
        spacing = (high - low) / (*size[::-1], 1)
        top, left = (shape - size) // 2
        origin = low + spacing * (0.5 - np.array([left, top, 0]))
        grids.append(Grid.from_spacing((1, *shape), spacing, origin))
    return grids


def _sizes_yx(pictures: Sequence[Picture]) -> NDArray[np.intp]:
    """In square pixels, with the scan's typical body box taken to be 34 cm wide."""
    sizes = np.array([(picture.height, picture.width) for picture in pictures])
    return np.rint(sizes * BODY_WIDTH_MM / PIXEL_MM / np.median(sizes[:, 1])).astype(int).clip(1)


def segment_pictures(planes: Plane, networks: Networks) -> tuple[Mask, Mask]:
    """Lungs and lesions. To the network, the white of the narrow window must look like tissue."""
    low, high = WINDOW_HU
    hu = np.interp(planes, [low, high - RAMP_HU, high], [low, high - RAMP_HU, MUSCLE_HU])
    lungs, lesions = segment_slices(hu, PIXEL_MM, networks)
    # The table and the bedding tell one hospital from another, so no mask may stray onto them.
    body = np.stack([_largest_piece(plane > high - RAMP_HU) for plane in planes])
    within = np.logical_or.accumulate(body, 1) & np.logical_or.accumulate(body[:, ::-1], 1)[:, ::-1]
    return lungs * within, lesions * within


def _largest_piece(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    labels, _ = ndimage.label(mask)
    return labels == np.bincount(labels[mask], minlength=1).argmax()


def take_picture(volume: Volume, lungs: Grid) -> tuple[Picture, Grid]:
    """The picture at the level of `lungs`, a box around them in one slice, and its body box."""
    hu, grid = _slab(volume, lungs.affine[2, 3])
    # Erosion parts the body from the table and the bedding.
    body = _largest_piece(ndimage.minimum_filter(hu, 5) > -500)
    for corner in np.rint(grid.to_index(lungs.bounds_mm())).astype(int):
        # A narrow field of view cuts the chest wall to pieces, and the box must hold the lungs.
        body[corner[1].clip(0, hu.shape[0] - 1), corner[0].clip(0, hu.shape[1] - 1)] = True
    box = bounding_box(body, margin=2)
    height, width = hu[box].shape
    # The cohort's pictures were windowed before they were shrunk.
    shrunk = _resize(hu[box].clip(WINDOW_HU[0], 0), SIDE, SIDE, Image.Resampling.BOX)
    return Picture(shrunk, width, height), grid.crop((slice(None), *box))


def _slab(volume: Volume, z_mm: float) -> tuple[Plane, Grid]:
    """The mean of the 5 mm around one level, in upright 1 mm pixels."""
    low, high = volume.grid.bounds_mm()
    low[2], high[2] = z_mm - SLAB_MM / 2, z_mm + SLAB_MM / 2
    layers = resample_linear(volume.hu, volume.grid, Grid.from_bounds(low, high, 1), fill=np.nan)
    # At the end of a scan, only some of the layers exist.
    inside = np.isfinite(layers)
    total, count = np.where(inside, layers, 0).sum(axis=0), inside.sum(axis=0)
    mean = np.where(count, total / count.clip(1), WINDOW_HU[0]).astype(np.float32)
    return mean, Grid.from_bounds(low, high, (1, 1, SLAB_MM))


def _resize(plane: Plane, width: int, height: int, method: Image.Resampling) -> Plane:
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize((width, height), method))
