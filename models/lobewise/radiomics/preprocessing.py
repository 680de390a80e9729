"""Normalise, resample and resegment as a parameter file asks."""

import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics.parameters import Settings
from lobewise.radiomics.region import Array
from lobewise.volume.grid import Box, bounding_box
from lobewise.volume.images import check_voxels


def needs_preprocessing(settings: Settings) -> bool:
    resamples = settings.resampled_pixel_spacing is not None
    return resamples or settings.normalize or settings.correct_mask


def preprocess(
    image: sitk.Image, mask: sitk.Image, settings: Settings
) -> tuple[sitk.Image, sitk.Image]:
    """Normalise and resample as the settings ask. The mask is of zeros and ones.

    It is on the image's grid unless the settings ask to correct it.
    """
    if settings.correct_mask:
        _check_inside(image, mask)
        if settings.resampled_pixel_spacing is None:
            mask = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
    if settings.normalize:
        image = sitk.Normalize(image)
        if limit := settings.remove_outliers:
            image = sitk.Clamp(image, lowerBound=-limit, upperBound=limit)
        image = image * settings.normalize_scale
    if settings.resampled_pixel_spacing is not None:
        return _resample(image, mask, np.array(settings.resampled_pixel_spacing), settings)
    return image, mask


def _box_xyz(mask: sitk.Image, margin: int = 0) -> Box:
    if not (inside := sitk.GetArrayViewFromImage(mask)).any():
        raise DeclinedError("the mask is empty on the image's grid")
    return bounding_box(inside, margin)[::-1]


def _bounds_xyz(mask: sitk.Image) -> tuple[Array, Array]:
    """The first voxel of the mask's box, and the one past its last."""
    box = _box_xyz(mask)
    return np.array([part.start for part in box]), np.array([part.stop for part in box])


def _check_inside(image: sitk.Image, mask: sitk.Image) -> None:
    for corner in _bounds_xyz(mask):
        point = mask.TransformContinuousIndexToPhysicalPoint((corner - 0.5).tolist())
        index = np.array(image.TransformPhysicalPointToContinuousIndex(point))
        if (index < -0.501).any() or (index > np.array(image.GetSize()) - 0.499).any():
            raise DeclinedError("the mask does not match the image: it reaches outside it")


def _resample(
    image: sitk.Image, mask: sitk.Image, wanted_mm: Array, settings: Settings
) -> tuple[sitk.Image, sitk.Image]:
    """Onto a grid that shares the mask's outer corner, cut to the mask's box and its padding."""
    old_mm = np.array(mask.GetSpacing())
    if len(wanted_mm) != len(old_mm):
        raise DeclinedError(f"setting resampledPixelSpacing needs {len(old_mm)} values")
    start, stop = _bounds_xyz(mask)
    new_mm = np.where((wanted_mm == 0) | (stop - start == 1), old_mm, wanted_mm)
    pad = settings.pad_distance
    if np.allclose(image.GetSpacing(), new_mm):
        mask = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
        box = _box_xyz(mask, pad)
        return image[box], mask[box]
    ratio = old_mm / new_mm
    first = np.maximum(np.floor((start - 0.5) * ratio - pad), 0)
    last = np.minimum(np.ceil((stop - 0.5) * ratio + pad), np.ceil(mask.GetSize() * ratio) - 1)
    check_voxels(last - first + 1, "image at this resampledPixelSpacing")
    origin_index = 0.5 * (new_mm - old_mm) / old_mm + first / ratio
    resampler = sitk.ResampleImageFilter()
    resampler.SetSize((last - first + 1).astype(int).tolist())
    resampler.SetOutputOrigin(mask.TransformContinuousIndexToPhysicalPoint(origin_index.tolist()))
    resampler.SetOutputSpacing(new_mm.tolist())
    resampler.SetOutputDirection(mask.GetDirection())
    resampler.SetInterpolator(getattr(sitk, settings.interpolator))
    image = resampler.Execute(image)
    resampler.SetInterpolator(sitk.sitkNearestNeighbor)
    return image, resampler.Execute(mask)


def resegment(values: Array, mask: Array, settings: Settings) -> Array:
    """Keep the mask's voxels whose intensity lies in the settings' range."""
    inside = values[mask]
    bounds = sorted(settings.resegment_range or ())
    if settings.resegment_mode == "relative":
        bounds = [inside.max() * bound for bound in bounds]
    elif settings.resegment_mode == "sigma":
        bounds = [inside.mean() + inside.std() * bound for bound in bounds]
    low, high = (*bounds, np.inf)[:2]
    kept = np.zeros_like(mask)
    kept[mask] = (inside >= low) & (inside <= high)
    if not kept.any():
        raise DeclinedError("setting resegmentRange leaves the mask empty")
    return kept
