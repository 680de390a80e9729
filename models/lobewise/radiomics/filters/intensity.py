"""Images that bend the intensity scale while keeping its range, and the gradient magnitude."""

import numpy as np
import SimpleITK as sitk

from lobewise.radiomics.region import Array, Region


def rescaled(kind: str, image: Array, region: Region) -> Array:
    x = region.values(image).astype(float)
    peak = np.maximum(abs(float(image.min())), abs(float(image.max())))
    with np.errstate(all="ignore"):  # An image of zeros gives NaN, which the caller refuses.
        match kind:
            case "Square":
                return (1 / np.sqrt(peak) * x) ** 2
            case "SquareRoot":
                return np.sign(x) * np.sqrt(np.abs(x) * peak)
            case "Logarithm":
                return np.sign(x) * np.log(np.abs(x) + 1) * (peak / np.log(peak + 1))
            case _:
                return np.exp(np.log(peak) / peak * x)


def gradient_magnitude(image: Array, region: Region, spacing_zyx_mm: Array) -> Array:
    box = region.grown((1, 1, 1), image.shape)
    crop = sitk.GetImageFromArray(image[box])
    crop.SetSpacing(spacing_zyx_mm[::-1].tolist())
    gradient = sitk.GetArrayFromImage(sitk.GradientMagnitude(crop))
    return gradient[tuple(index - part.start for index, part in zip(region.zyx, box, strict=True))]
