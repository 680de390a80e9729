"""The `diagnostics_` entries that `additionalInfo: true` asks for, under pyradiomics' names."""

import platform
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from lobewise import __version__
from lobewise.radiomics.parameters import Parameters
from lobewise.radiomics.region import Array, Region
from lobewise.radiomics.scan import Scan

Images = tuple[sitk.Image, sitk.Image]  # an image and its mask of zeros and ones


def describe(given: Images, used: Images, scan: Scan, parameters: Parameters) -> dict[str, Any]:
    settings = parameters.settings
    if not settings.additional_info:
        return {}
    sections = {
        "Versions": {
            "Lobewise": __version__,
            "Numpy": np.__version__,
            "SimpleITK": sitk.Version.VersionString(),
            "Python": platform.python_version(),
        },
        "Configuration": {
            "Settings": settings.model_dump(mode="json", by_alias=True),
            "EnabledImageTypes": list(parameters.image_types),
        },
        "Image-original": {
            "Hash": sitk.Hash(given[0]),
            "Dimensionality": f"{given[0].GetDimension()}D",
            **_image(given[0]),
        },
        "Mask-original": _mask(given[1], Region(_in_3d(given[1]) != 0)),
    }
    if settings.resampled_pixel_spacing is not None:
        region = Region(_in_3d(used[1]) != 0)
        sections["Image-interpolated"] = _image(used[0])
        sections["Mask-interpolated"] = _mask(used[1], region) | _range(region.values(scan.image))
    if settings.resegment_range:
        values = scan.region.values(scan.image)
        sections["Mask-resegmented"] = _mask(used[1], scan.region, scan.start_zyx) | _range(values)
    return {
        f"diagnostics_{section}_{name}": value
        for section, entries in sections.items()
        for name, value in entries.items()
    }


def _in_3d(image: sitk.Image) -> Array:
    return np.array(sitk.GetArrayViewFromImage(image), copy=False, ndmin=3)


def _range(values: Array) -> dict[str, float]:
    mean, low, high = values.mean(dtype=float), values.min(), values.max()
    return {"Mean": float(mean), "Minimum": float(low), "Maximum": float(high)}


def _image(image: sitk.Image) -> dict[str, Any]:
    return {"Spacing": image.GetSpacing(), "Size": image.GetSize(), **_range(_in_3d(image))}


def _mask(mask: sitk.Image, region: Region, start_zyx: Any = 0) -> dict[str, Any]:
    def xyz(zyx: Array) -> tuple[Any, ...]:
        return tuple(zyx[::-1][: mask.GetDimension()].tolist())

    centre = xyz(region.zyx.mean(axis=1) + start_zyx)
    return {
        "Spacing": mask.GetSpacing(),
        "Size": mask.GetSize(),
        "BoundingBox": xyz(region.corner_zyx + start_zyx) + xyz(region.extent_zyx),
        "VoxelNum": region.size,
        "VolumeNum": int(ndimage.label(region.padded, np.ones((3, 3, 3)))[1]),
        "CenterOfMassIndex": centre,
        "CenterOfMass": mask.TransformContinuousIndexToPhysicalPoint(centre),
    }
