"""An image and a region, ready to be described, and the filtered images that it yields."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np

from lobewise.errors import DeclinedError
from lobewise.radiomics.filters.intensity import gradient_magnitude, rescaled
from lobewise.radiomics.filters.laplacian import laplacian_of_gaussian
from lobewise.radiomics.filters.lbp import local_binary_patterns
from lobewise.radiomics.filters.wavelet import wavelet_bands
from lobewise.radiomics.levels import Levels, discretise
from lobewise.radiomics.names import LBP_IMAGES, log_image
from lobewise.radiomics.parameters import ImageSettings, Settings
from lobewise.radiomics.preprocessing import resegment
from lobewise.radiomics.region import Array, Region
from lobewise.volume.grid import bounding_box

Filter = Callable[[], dict[str, Array]]

MAX_INTENSITY = 1e30  # Fourth powers must stay finite.


@dataclass(frozen=True)
class Scan:
    """A 2D image is held as one slice of a 3D one.

    `outline` is the region whose shape counts. `start_zyx` is where `image` was cut from the given.
    """

    image: Array
    region: Region
    outline: Region
    spacing_zyx_mm: Array
    dimensions: int
    start_zyx: tuple[int, ...]


def make_scan(
    image: Array, mask: Array, spacing_xyz_mm: Sequence[float], settings: Settings
) -> Scan:
    """`mask` is boolean."""
    dimensions, start = image.ndim, (0, 0, 0)
    if image.dtype.kind not in "iuf":
        raise DeclinedError(f"the image must hold real numbers, not {image.dtype}")
    if not mask.any():
        raise DeclinedError("the mask is empty on the image's grid")
    if dimensions == 2:
        image, mask, spacing_xyz_mm = image[None], mask[None], (*spacing_xyz_mm, 1.0)
    if settings.pre_crop and settings.resampled_pixel_spacing is None:
        box = bounding_box(mask, settings.pad_distance)
        image, mask, start = image[box], mask[box], (box[0].start, box[1].start, box[2].start)
    outline = region = _checked_region(mask, settings)
    if settings.resegment_range:
        region = _checked_region(resegment(image, mask, settings), settings)
        outline = region if settings.resegment_shape else outline
    return Scan(image, region, outline, np.array(spacing_xyz_mm[::-1]), dimensions, start)


def _checked_region(mask: Array, settings: Settings) -> Region:
    region = Region(mask)
    if (spans := np.count_nonzero(region.extent_zyx > 1)) < settings.minimum_dimensions:
        raise DeclinedError(
            f"the mask is too small: it extends along {spans} axes, "
            f"and minimumROIDimensions is {settings.minimum_dimensions}"
        )
    if settings.minimum_size and region.size <= settings.minimum_size:
        raise DeclinedError(
            f"the mask is too small: it has {region.size} voxels, "
            f"and must have more than minimumROISize, {settings.minimum_size}"
        )
    return region


@contextmanager
def thread_pool(threads: int | None) -> Iterator[ThreadPoolExecutor]:
    """Plain threads over kernels that release the GIL survive a fork, unlike OpenMP's."""
    pool = ThreadPoolExecutor(threads or vars(numba.config)["NUMBA_NUM_THREADS"])
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def filter_tasks(
    kind: str, own: ImageSettings, scan: Scan
) -> Iterator[tuple[Filter, ImageSettings]]:
    """An image type's tasks. Each gives named images, as their values at the mask's voxels."""
    image, region, spacing = scan.image, scan.region, scan.spacing_zyx_mm

    def log(sigma_mm: float) -> dict[str, Array]:
        axes = tuple(range(3 - scan.dimensions, 3))
        return {log_image(sigma_mm): laplacian_of_gaussian(image, region, spacing, sigma_mm, axes)}

    match kind:
        case "Original":
            yield (lambda: {"original": region.values(image)}), own
        case "Wavelet":
            yield partial(wavelet_bands, image, region, own.wavelet, own.axes(scan.dimensions)), own
        case "LoG":
            yield from ((partial(log, sigma_mm), own) for sigma_mm in own.sigma)
        case "LBP3D":
            yield partial(local_binary_patterns, image, region), own
        case "Gradient":
            steps = spacing if own.gradient_use_spacing else np.ones(3)
            yield (lambda: {"gradient": gradient_magnitude(image, region, steps)}), own
        case _:
            yield (lambda: {kind.lower(): rescaled(kind, image, region)}), own


def bin_image(name: str, values: Array, settings: ImageSettings) -> tuple[Array, Levels]:
    """An image's defined values, and the grey levels of all."""
    # As in pyradiomics, an undefined kurtosis has a grey level but no part in the statistics.
    defined = values[~np.isnan(values)] if name == LBP_IMAGES[2] else values
    low, high = defined.min(), defined.max()
    if not -MAX_INTENSITY < float(low) <= float(high) < MAX_INTENSITY:
        raise DeclinedError("the image holds NaN or infinite values in or near the mask")
    return defined, discretise(values, low, high, settings)
