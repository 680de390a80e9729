"""Read an image and its mask, check that they belong together, and preprocess them."""

import gzip
import zlib
from math import prod
from os import SEEK_END, PathLike, fspath
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics.parameters import Settings
from lobewise.radiomics.region import Array
from lobewise.volume.grid import bounding_box

ImageSource = str | PathLike[str] | sitk.Image

MAX_VOXELS = 2**31


def read_image(source: ImageSource, role: str) -> sitk.Image:
    image = source if isinstance(source, sitk.Image) else _read_file(fspath(source), role)
    if image.GetNumberOfComponentsPerPixel() != 1 or image.GetDimension() > 3:
        raise DeclinedError(f"the {role} must be 2D or 3D, with one value for each voxel")
    return image


def _read_file(path: str, role: str) -> sitk.Image:
    if not Path(path).is_file():
        raise DeclinedError(f"the {role} {path} is not a file")
    reader = sitk.ImageFileReader()
    reader.SetFileName(path)
    try:
        reader.ReadImageInformation()
        _check_size(reader.GetSize(), role)
        if reader.HasMetaDataKey("vox_offset") and path.lower().endswith((".nii", ".nii.gz")):
            _check_whole(path, reader)
        return reader.Execute()
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1]
        raise DeclinedError(f"the {role} file {path} cannot be read: {cause}") from error


def _check_whole(path: str, reader: sitk.ImageFileReader) -> None:
    """ITK reads a NIfTI file that was cut short without complaint."""
    offset, bits = (float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
    with gzip.open(path) if path.lower().endswith(".gz") else Path(path).open("rb") as file:
        if file.seek(0, SEEK_END) < offset + prod(reader.GetSize()) * bits / 8:
            raise EOFError("it ends before its last voxel")


def _check_size(size: tuple[int, ...] | Array, role: str) -> None:
    if prod(size) > MAX_VOXELS:
        raise DeclinedError(f"the {role} has more than {MAX_VOXELS:,} voxels")


def select_label(mask: Array, label: int | None) -> Array:
    """The voxels with this label, or without one all that are not zero."""
    if mask.dtype.kind == "f" and np.isnan(mask).any():
        raise DeclinedError("the mask holds NaN")
    chosen = mask != 0 if label is None else mask == label
    if not chosen.any():
        raise DeclinedError(
            "the mask is empty" if label is None else f"the mask has no voxel with label {label}"
        )
    return chosen


def check_alignment(image: sitk.Image, mask: sitk.Image, settings: Settings) -> None:
    if image.GetDimension() != mask.GetDimension():
        raise DeclinedError("the mask does not match the image: one is 2D and the other 3D")
    tolerance = settings.geometry_tolerance
    tolerance_mm = tolerance * image.GetSpacing()[0]
    for name, ours, theirs, slack in (
        ("size", image.GetSize(), mask.GetSize(), 0),
        ("spacing", image.GetSpacing(), mask.GetSpacing(), tolerance_mm),
        ("origin", image.GetOrigin(), mask.GetOrigin(), tolerance_mm),
        ("direction", image.GetDirection(), mask.GetDirection(), tolerance),
    ):
        if not np.allclose(ours, theirs, rtol=0, atol=slack):
            raise DeclinedError(
                f"the mask does not match the image: its {name} is {theirs}, not {ours}"
            )


def needs_preprocessing(settings: Settings) -> bool:
    resamples = settings.resampled_pixel_spacing is not None
    return resamples or settings.normalize or settings.correct_mask


def preprocess(
    image: sitk.Image, mask: sitk.Image, settings: Settings
) -> tuple[sitk.Image, sitk.Image]:
    """Normalise and resample as the settings ask. The mask is of zeros and ones."""
    if settings.correct_mask and image.GetDimension() == mask.GetDimension():
        _check_inside(image, mask)
        if settings.resampled_pixel_spacing is None:
            mask = sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)
    else:
        check_alignment(image, mask, settings)
    if settings.normalize:
        image = sitk.Normalize(image)
        if limit := settings.remove_outliers:
            image = sitk.Clamp(image, lowerBound=-limit, upperBound=limit)
        image = image * settings.normalize_scale
    if settings.resampled_pixel_spacing is not None:
        return _resample(image, mask, np.array(settings.resampled_pixel_spacing), settings)
    return image, mask


def _bounds_xyz(mask: sitk.Image) -> tuple[Array, Array]:
    """The first voxel of the mask's box, and the one past its last."""
    box = bounding_box(select_label(sitk.GetArrayViewFromImage(mask), None))[::-1]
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
        box = bounding_box(select_label(sitk.GetArrayViewFromImage(mask), None), pad)[::-1]
        return image[box], mask[box]
    ratio = old_mm / new_mm
    first = np.maximum(np.floor((start - 0.5) * ratio - pad), 0)
    last = np.minimum(np.ceil((stop - 0.5) * ratio + pad), np.ceil(mask.GetSize() * ratio) - 1)
    _check_size(last - first + 1, "image at this resampledPixelSpacing")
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
