"""A study's features: Huang's in 3D, Wu's on its largest-lesion slices, and the slice profile."""

from collections.abc import Iterable, Sequence
from math import nan

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.findings.levels import areas, largest_levels
from lobewise.profiles.names import SLICE_FEATURES, SLICE_PREFIX
from lobewise.profiles.pictures import (
    PIXEL_MM,
    SLAB_MM,
    Plane,
    locate,
    segment_pictures,
    standardise,
    take_picture,
)
from lobewise.profiles.smoothing import smooth
from lobewise.radiomics import extract_arrays
from lobewise.radiomics.contourlet import texture_features
from lobewise.radiomics.names import IMAGE_CLASSES
from lobewise.segmentation.networks import Networks
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask, bounding_box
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


def slice_profile(
    volume: Volume, segmentation: Segmentation, networks: Networks, uncorrected: Mask | None = None
) -> Features:
    """The reference models' features, after bringing the study down to their pictures' quality.

    The pictures are segmented again, as the cohort's were: the tighter 3D masks would shift some
    features by over a standard deviation. `uncorrected` is the mask that a reader replaced.
    """
    chest = segmentation.image.grid
    taken = [
        take_picture(volume, chest.crop((slice(z, z + 1), *bounding_box(segmentation.lobes[z]))))
        for z in choose_slices(segmentation.lesions, SLICES_APART_MM)
    ]
    if not taken:
        return mean_row([], SLICE_FEATURES)
    pictures, boxes = zip(*taken, strict=True)
    planes = standardise(pictures)
    lesions = segment_pictures(planes, networks)[1]
    if uncorrected is not None:
        for found, grid in zip(lesions, locate(pictures, boxes), strict=True):
            old, new = (
                resample_mask(m, chest, grid)[0] for m in (uncorrected, segmentation.lesions)
            )
            _follow_reader(found, old, new)
    return mean_row(picture_rows(planes, lesions), SLICE_FEATURES)


def _follow_reader(found: Mask, old: Mask, new: Mask) -> None:
    """Take out what the reader removed, with a rim of 5 mm, and put in what the reader added."""
    near_old, near_new = (ndimage.maximum_filter(mask, 5) != 0 for mask in (old, new))
    found[near_old & ~near_new] = 0
    np.copyto(found, new, where=(new != 0) & (old == 0))


def picture_rows(planes: Plane, lesions: Mask) -> list[Features]:
    """The slice profile of each chosen standardised picture. Only lesion pixels are read."""
    rows = []
    for n in choose_slices(lesions, apart=1):
        features = extract_arrays(planes[n], lesions[n], (PIXEL_MM, PIXEL_MM), _ORIGINAL_ONLY)
        features |= texture_features(planes[n], lesions[n])
        rows.append({SLICE_PREFIX + name: value for name, value in features.items()})
    return rows


def choose_slices(lesions: Mask, apart: int) -> list[int]:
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
