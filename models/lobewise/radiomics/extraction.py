"""From an image and a mask to the features."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial

import numba
import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics import inputs
from lobewise.radiomics.filters.intensity import gradient_magnitude, rescaled
from lobewise.radiomics.filters.laplacian import laplacian_of_gaussian
from lobewise.radiomics.filters.lbp import local_binary_patterns
from lobewise.radiomics.filters.wavelet import wavelet_bands
from lobewise.radiomics.firstorder import first_order_features
from lobewise.radiomics.glcm import glcm_features
from lobewise.radiomics.levels import discretise
from lobewise.radiomics.names import LBP_IMAGES, SHAPE_CLASSES, log_image
from lobewise.radiomics.ngtdm import ngtdm_features
from lobewise.radiomics.parameters import (
    ImageSettings,
    Parameters,
    ParameterSource,
    Settings,
    load_parameters,
)
from lobewise.radiomics.region import Array, Neighbours, Region, find_neighbours
from lobewise.radiomics.shape import shape_2d_features, shape_features
from lobewise.radiomics.sizes import FAMILIES, size_features
from lobewise.volume.grid import bounding_box

Features = dict[str, float]
Filter = Callable[[], dict[str, Array]]

MAX_INTENSITY = 1e30  # Fourth powers must stay finite.


@dataclass(frozen=True)
class _Scan:
    """A 2D image is held as one slice of a 3D one."""

    image: Array
    region: Region
    spacing_zyx_mm: Array
    dimensions: int


def extract(
    image: inputs.ImageSource,
    mask: inputs.ImageSource,
    params: ParameterSource = None,
    *,
    label: int | None = None,
    threads: int | None = None,
) -> Features:
    """The features of an image inside a mask, each a file or a SimpleITK image.

    `params` is a pyradiomics parameter file or its content. Without it, a 3D image gives Huang's
    1,316 features on its own grid. Every non-zero mask voxel counts unless `label` or the
    parameters choose one. `threads` defaults to NUMBA_NUM_THREADS and never changes a value.
    """
    image, mask = inputs.read_image(image, "image"), inputs.read_image(mask, "mask")
    parameters = load_parameters(params, image.GetDimension())
    settings = parameters.settings
    label = settings.label if label is None else label
    chosen = inputs.select_label(sitk.GetArrayViewFromImage(mask), label)
    if inputs.needs_preprocessing(settings):
        binary = sitk.GetImageFromArray(chosen.view(np.uint8))
        binary.CopyInformation(mask)
        image, mask = inputs.preprocess(image, binary, settings)
        chosen = inputs.select_label(sitk.GetArrayViewFromImage(mask), None)
    else:
        inputs.check_alignment(image, mask, settings)
    values = sitk.GetArrayViewFromImage(image)
    return _extract(values, chosen, image.GetSpacing(), parameters, threads)


def extract_arrays(
    values: Array,
    mask: Array,
    spacing_xyz_mm: Sequence[float] | Array,
    params: ParameterSource = None,
    *,
    label: int | None = None,
    threads: int | None = None,
) -> Features:
    """`extract` for arrays indexed [z, y, x] or [y, x]."""
    if values.ndim not in (2, 3):
        raise DeclinedError("the image must be 2D or 3D, with one value for each voxel")
    if mask.shape != values.shape:
        raise DeclinedError(
            f"the mask does not match the image: its shape is {mask.shape}, not {values.shape}"
        )
    spacing = [float(step) for step in spacing_xyz_mm]
    if len(spacing) != values.ndim or not all(0 < step < np.inf for step in spacing):
        raise DeclinedError(f"the spacing must be {values.ndim} positive numbers")
    parameters = load_parameters(params, values.ndim)
    chosen = inputs.select_label(mask, parameters.settings.label if label is None else label)
    if not inputs.needs_preprocessing(parameters.settings):
        return _extract(values, chosen, spacing, parameters, threads)
    images = [sitk.GetImageFromArray(array) for array in (values, chosen.view(np.uint8))]
    for image in images:
        image.SetSpacing(spacing)
    return extract(images[0], images[1], params, label=1, threads=threads)


def _extract(
    image: Array,
    mask: Array,
    spacing_xyz_mm: Sequence[float],
    parameters: Parameters,
    threads: int | None,
) -> Features:
    settings, dimensions = parameters.settings, image.ndim
    if image.dtype.kind not in "iuf":
        raise DeclinedError(f"the image must hold real numbers, not {image.dtype}")
    if dimensions == 2:
        image, mask, spacing_xyz_mm = image[None], mask[None], (*spacing_xyz_mm, 1.0)
    if settings.pre_crop and settings.resampled_pixel_spacing is None:
        box = bounding_box(mask, settings.pad_distance)
        image, mask = image[box], mask[box]
    outline = region = _checked_region(mask, settings)
    if settings.resegment_range:
        region = _checked_region(inputs.resegment(image, mask, settings), settings)
        outline = region if settings.resegment_shape else outline
    scan = _Scan(image, region, np.array(spacing_xyz_mm[::-1]), dimensions)

    # Each filter and each image is one task on one thread, so no sum depends on their number.
    # Plain threads over kernels that release the GIL also survive a fork, unlike OpenMP's.
    pool = ThreadPoolExecutor(threads or vars(numba.config)["NUMBA_NUM_THREADS"])
    try:
        return _run(pool, scan, outline, parameters)
    finally:
        pool.shutdown(cancel_futures=True)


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


def _run(
    pool: ThreadPoolExecutor, scan: _Scan, outline: Region, parameters: Parameters
) -> Features:
    wanted = {k: v for k, v in parameters.features.items() if k not in SHAPE_CLASSES}
    image_types = parameters.image_types if wanted else {}
    jobs = [job for kind, own in image_types.items() for job in _filters(kind, own, scan)]
    # Reversed, since the slowest filters are usually listed last.
    filtering = {pool.submit(jobs[n][0]): n for n in reversed(range(len(jobs)))}
    shapes = pool.submit(_shapes, scan, outline, parameters)
    all_axes = {own.axes(scan.dimensions) for own in image_types.values()}
    neighbours = {axes: find_neighbours(scan.region, axes) for axes in all_axes}
    describing = {}
    for done in as_completed(filtering):
        number = filtering.pop(done)
        own = jobs[number][1]
        describe = partial(_describe, scan, neighbours[own.axes(scan.dimensions)], own, wanted)
        describing[number] = [pool.submit(describe, *image) for image in done.result().items()]
    features = shapes.result()
    for number in sorted(describing):
        for task in describing[number]:
            features |= task.result()
    return features


def _filters(kind: str, own: ImageSettings, scan: _Scan) -> Iterator[tuple[Filter, ImageSettings]]:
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


def _shapes(scan: _Scan, outline: Region, parameters: Parameters) -> Features:
    found = {}
    if "shape" in parameters.features:
        if scan.dimensions == 2:
            raise DeclinedError("featureClass shape needs a 3D image: use shape2D")
        found["shape"] = shape_features(outline, scan.spacing_zyx_mm)
    if "shape2D" in parameters.features:
        normal = parameters.settings.force_2d_dimension if scan.dimensions == 3 else 0
        if scan.dimensions == 3 and not parameters.settings.force_2d:
            raise DeclinedError("featureClass shape2D needs a 2D image, or force2D")
        if outline.extent_zyx[normal] > 1:
            raise DeclinedError("featureClass shape2D needs a mask of one slice")
        found["shape2D"] = shape_2d_features(outline, scan.spacing_zyx_mm, normal)
    return _named("original", found, {group: parameters.features[group] for group in found})


def _describe(
    scan: _Scan,
    neighbours: Neighbours,
    settings: ImageSettings,
    wanted: dict[str, tuple[str, ...]],
    name: str,
    values: Array,
) -> Features:
    """One image's first-order and texture features."""
    # As in pyradiomics, an undefined kurtosis has a grey level but no part in the statistics.
    defined = values[~np.isnan(values)] if name == LBP_IMAGES[2] else values
    low, high = defined.min(), defined.max()
    if not -MAX_INTENSITY < float(low) <= float(high) < MAX_INTENSITY:
        raise DeclinedError("the image holds NaN or infinite values in or near the mask")
    levels = discretise(values, low, high, settings)
    found = {}
    if "firstorder" in wanted:
        found["firstorder"] = first_order_features(
            defined.astype(float, copy=False),
            levels,
            settings.voxel_array_shift,
            float(scan.spacing_zyx_mm.prod()),
        )
    if "glcm" in wanted:
        found["glcm"] = _average(glcm_features(levels.rank, levels.gray, neighbours.previous))
    if not wanted.keys().isdisjoint(FAMILIES):
        found |= {k: _average(records) for k, records in size_features(levels, neighbours).items()}
    if "ngtdm" in wanted:
        found["ngtdm"] = ngtdm_features(levels, neighbours)
    return _named(name, found, wanted)


def _average(records: Array) -> Features:
    """The mean over directions, which is NaN when there is none."""
    names = records.dtype.names or ()
    table = records.view(float).reshape(-1, len(names))
    means = table.mean(axis=0) if len(table) else np.full(len(names), np.nan)
    return dict(zip(names, means.tolist(), strict=True))


def _named(image: str, found: dict[str, Features], wanted: dict[str, tuple[str, ...]]) -> Features:
    return {
        f"{image}_{group}_{name}": float(found[group][name])
        for group, names in wanted.items()
        for name in names
    }
