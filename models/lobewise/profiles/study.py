"""A study's features: Huang's in 3D, Wu's on its largest-lesion slices, and the slice profile."""

from collections.abc import Iterable, Sequence
from math import nan

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.findings.levels import areas, largest_levels
from lobewise.profiles.names import SLICE_FEATURES, SLICE_PREFIX
from lobewise.profiles.pictures import PIXEL_MM, SLAB_MM, Plane, standardise, take_picture
from lobewise.profiles.smoothing import smooth
from lobewise.radiomics import extract_arrays
from lobewise.radiomics.contourlet import texture_features
from lobewise.radiomics.names import IMAGE_CLASSES
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_mask

Features = dict[str, float]

FEWEST_SLICES, MOST_SLICES = 2, 5  # Wu 2021.
SLICES_APART_MM = 10
MIN_SLICE_PIXELS = 16  # Fewer give no texture.

_ORIGINAL_ONLY = {"setting": {"binWidth": 25}, "featureClass": dict.fromkeys(IMAGE_CLASSES)}


def huang_profile(segmentation: Segmentation) -> Features:
    """The 1,316 features of all lesions as one volume, on the smoothed 1 mm image."""
    image = segmentation.image
    return extract_arrays(smooth(image.hu), segmentation.lesions, image.grid.spacing_xyz_mm)


def contourlet_rows(segmentation: Segmentation) -> list[Features]:
    """Wu's 14 features on each chosen slice, which is 5 mm thick as in the paper."""
    hu, half = segmentation.image.hu, SLAB_MM // 2
    return [
        texture_features(hu[max(z - half, 0) : z + half + 1].mean(axis=0), segmentation.lesions[z])
        for z in choose_slices(segmentation.lesions, SLICES_APART_MM)
    ]


def slice_profile(volume: Volume, segmentation: Segmentation) -> Features:
    """The reference models' features, after bringing the study down to their pictures' quality."""
    chest = segmentation.image.grid
    pictures, boxes = [], []
    for z in choose_slices(segmentation.lesions, SLICES_APART_MM):
        lungs = chest.crop((slice(z, z + 1), *bounding_box(segmentation.lobes[z])))
        picture, box = take_picture(volume, lungs)
        pictures.append(picture)
        boxes.append(box)
    planes = standardise(pictures) if pictures else []
    masks = [
        resample_mask(segmentation.lesions, chest, _pixels_of(plane, box))[0]
        for plane, box in zip(planes, boxes, strict=True)
    ]
    return mean_row(picture_rows(planes, masks), SLICE_FEATURES)


def _pixels_of(plane: Plane, box: Grid) -> Grid:
    """Where a standardised picture's pixels truly lie."""
    low, high = box.bounds_mm()
    return Grid.from_bounds(low, high, (high - low) / (*plane.shape[::-1], 1))


def picture_rows(planes: Sequence[Plane], lesions: Sequence[Mask]) -> list[Features]:
    """The slice profile of each chosen standardised picture. Only lesion pixels are read."""
    rows = []
    for n in choose_slices(lesions, apart=1):
        features = extract_arrays(planes[n], lesions[n], (PIXEL_MM, PIXEL_MM), _ORIGINAL_ONLY)
        features |= texture_features(planes[n], lesions[n])
        rows.append({SLICE_PREFIX + name: value for name, value in features.items()})
    return rows


def choose_slices(lesions: Sequence[Mask] | Mask, apart: int) -> list[int]:
    """The two slices with the most lesion, and up to three more with half as much as the first."""
    sizes = areas(lesions)
    levels = largest_levels(sizes, MOST_SLICES, apart, MIN_SLICE_PIXELS)
    further = [z for z in levels[FEWEST_SLICES:] if 2 * sizes[z] >= sizes[levels[0]]]
    return [z for z in levels[:FEWEST_SLICES] + further if _has_area(lesions[z] != 0)]


def _has_area(mask: NDArray[np.bool_]) -> bool:
    """Whether pixels touch along both axes, which a line or scattered pixels do not."""
    return bool(ndimage.binary_erosion(mask[bounding_box(mask)], np.ones((2, 2))).any())


def mean_row(rows: Sequence[Features], names: Iterable[str]) -> Features:
    """Each feature's mean over slices, or NaN if the lesion is too small to fill one."""
    return {name: sum(row[name] for row in rows) / len(rows) if rows else nan for name in names}
