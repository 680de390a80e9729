"""Seeded images and masks for radiomics tests and benchmarks."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


def tissue(shape=(14, 17, 20), dtype=np.int16, seed=0) -> np.ndarray:
    """Smooth noise with about the attenuation and spread of a lung lesion."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1)
    return (noise / noise.std() * 150 - 500).astype(dtype)


def blob(shape=(14, 17, 20), seed=1, margin=2) -> np.ndarray:
    """An irregular mask of about half the voxels that lie a margin from the border."""
    inner = [size - 2 * margin for size in shape]
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=inner), 1.5)
    return np.pad(noise > np.median(noise), margin).astype(np.uint8)


def as_image(array: np.ndarray, spacing_xyz_mm=(1.0, 1.0, 1.0)) -> sitk.Image:
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(spacing_xyz_mm[: array.ndim])
    return image


def at_one_mm(image: sitk.Image, mask: sitk.Image) -> tuple[sitk.Image, sitk.Image]:
    """Resampled as in Huang's paper, with every label of the mask as 1."""
    size = [int(n * step) for n, step in zip(image.GetSize(), image.GetSpacing(), strict=True)]
    grid = (image.GetOrigin(), (1, 1, 1), image.GetDirection())
    image = sitk.Resample(
        image, size, sitk.Transform(), sitk.sitkLinear, *grid, -1024, sitk.sitkFloat32
    )
    return image, sitk.Resample(mask > 0, image, interpolator=sitk.sitkNearestNeighbor)


def nearest_voxels(mask: sitk.Image, count: int) -> sitk.Image:
    """A smaller lesion: the mask's voxels that lie nearest to its middle one."""
    array = sitk.GetArrayFromImage(mask)
    voxels = np.argwhere(array)
    order = np.argsort(((voxels - voxels[len(voxels) // 2]) ** 2).sum(axis=1), kind="stable")
    array[tuple(voxels[order[count:]].T)] = 0
    smaller = sitk.GetImageFromArray(array)
    smaller.CopyInformation(mask)
    return smaller
