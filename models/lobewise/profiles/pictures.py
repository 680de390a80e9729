"""Coarse axial pictures, the form in which the reference cohort was published.

Each is the box around the body, squeezed to 128 pixels square, with no scale. A new study is cut
down to the same form, and both then go through `standardise`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from lobewise.volume.grid import Grid, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear

SIDE = 128
SLAB_MM = 5
BODY_WIDTH_MM = 340
PIXEL_MM = 2.5
# The narrowest window in the cohort, which is also that of most of its COVID-19 scans. Anything
# denser is white there, so it has to be white everywhere.
WINDOW_HU = (-1000, -200)

Plane = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Picture:
    """Approximate HU, and the size of the body box in any unit that the whole scan shares."""

    hu: Plane
    width: float
    height: float


def standardise(pictures: Sequence[Picture]) -> list[Plane]:
    """One scan's pictures in the common window, with square pixels and a body 34 cm wide."""
    pixels_per_unit = BODY_WIDTH_MM / PIXEL_MM / np.median([picture.width for picture in pictures])
    planes = []
    for picture in pictures:
        size = [max(round(side * pixels_per_unit), 1) for side in (picture.width, picture.height)]
        planes.append(_resize(picture.hu.clip(*WINDOW_HU), *size))
    return planes


def take_picture(volume: Volume, lungs: Grid) -> tuple[Picture, Grid]:
    """The picture at the level of `lungs`, a box around them in one slice, and its body box."""
    hu, grid = _slab(volume, lungs.affine[2, 3])
    # Erosion parts the body from the table and the bedding.
    labels, _ = ndimage.label(ndimage.minimum_filter(hu, 5) > -500)
    body = labels == np.bincount(labels[labels > 0], minlength=1).argmax()
    for corner in np.rint(grid.to_index(lungs.bounds_mm())).astype(int):
        # A narrow field of view cuts the chest wall to pieces, and the box must hold the lungs.
        body[corner[1].clip(0, hu.shape[0] - 1), corner[0].clip(0, hu.shape[1] - 1)] = True
    box = bounding_box(body, margin=2)
    height, width = hu[box].shape
    # The cohort's pictures were windowed before they were shrunk.
    picture = Picture(_resize(hu[box].clip(WINDOW_HU[0], 0), SIDE, SIDE), width, height)
    return picture, grid.crop((slice(None), *box))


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


def _resize(plane: Plane, width: int, height: int) -> Plane:
    image = Image.fromarray(plane.astype(np.float32))
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
