"""Voxel-based features: an image of each feature, measured in a window around every voxel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics.extraction import chosen_segments
from lobewise.radiomics.inputs import Label, Pair, binary_mask, read_pair
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.names import SHAPE_CLASSES
from lobewise.radiomics.parameters import (
    ImageSettings,
    Parameters,
    ParameterSource,
    load_parameters,
)
from lobewise.radiomics.preprocessing import preprocess
from lobewise.radiomics.region import Array, Region, directions, find_neighbours
from lobewise.radiomics.scan import Scan, bin_image, filter_tasks, make_scan, thread_pool
from lobewise.radiomics.windows.firstorder import first_order_windows
from lobewise.radiomics.windows.glcm import glcm_windows
from lobewise.radiomics.windows.ngtdm import ngtdm_windows
from lobewise.radiomics.windows.sizes import size_windows
from lobewise.radiomics.windows.window import make_window
from lobewise.volume.images import ImageSource
from lobewise.volume.outlines import Segment

MAX_GRAY_LEVEL = 4096  # The kernels' tables grow with its square.
CHUNK = 8192  # voxels to a task


def extract_maps(
    image: ImageSource,
    mask: ImageSource,
    params: ParameterSource = None,
    *,
    label: Label = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Iterator[tuple[str, sitk.Image]]:
    """Each feature's name and map, one at a time. `dict(extract_maps(...))` keeps them all.

    The arguments are those of `extract`, but without `params` only the original image is mapped.
    A map covers the mask's box and the window's radius around it, as in pyradiomics.
    """
    pair = read_pair(image, mask)
    parameters = load_parameters(params or {}, pair.image.GetDimension(), settings)
    return map_segments(pair, chosen_segments(pair, label, parameters), parameters, threads)


def map_segments(
    pair: Pair, segments: Sequence[Segment], parameters: Parameters, threads: int | None = None
) -> Iterator[tuple[str, sitk.Image]]:
    settings, voxel = parameters.settings, parameters.voxel
    wanted = {k: v for k, v in parameters.features.items() if k not in SHAPE_CLASSES}
    if not wanted:
        raise DeclinedError("shape features have no map: choose another featureClass")
    if "LBP3D" in parameters.image_types and not voxel.masked_kernel:
        raise DeclinedError("imageType LBP3D exists only in the mask, so it needs maskedKernel")
    image, mask = preprocess(pair.image, binary_mask(pair, segments, settings), settings)
    inside = sitk.GetArrayViewFromImage(mask).view(bool)
    scan = make_scan(sitk.GetArrayViewFromImage(image), inside, image.GetSpacing(), settings)
    region, radius = scan.region, voxel.kernel_radius
    box = region.grown((radius,) * 3, scan.image.shape)
    corner = np.array([part.start for part in box])
    shape = tuple(part.stop - part.start for part in box)
    if not voxel.masked_kernel:
        everywhere = np.zeros(scan.image.shape, bool)
        everywhere[box] = True
        scan = replace(scan, region=Region(everywhere))

    origin = image.TransformIndexToPhysicalPoint(
        (corner + scan.start_zyx)[::-1][: scan.dimensions].tolist()
    )
    canvas = np.full(shape, voxel.init_value)
    on_canvas = np.ravel_multi_index(region.zyx - corner[:, None], shape)
    padded = tuple(size + 2 * radius for size in shape)
    centres, read = (
        np.ravel_multi_index(part.zyx - corner[:, None] + radius, padded)
        for part in (region, scan.region)
    )
    chunks = np.array_split(centres, -(-len(centres) // CHUNK))
    with thread_pool(threads) as pool:
        for name, values, own in _images(scan, parameters):
            levels = bin_image(name, values, own)[1]
            for group, names in wanted.items():
                work = _describer(group, names, scan, own, radius, padded, read, values, levels)
                records = list(pool.map(work, chunks))
                for feature in names:
                    canvas.flat[on_canvas] = np.concatenate([part[feature] for part in records])
                    found = sitk.GetImageFromArray(canvas.reshape(shape[-scan.dimensions :]))
                    found.SetSpacing(image.GetSpacing())
                    found.SetDirection(image.GetDirection())
                    found.SetOrigin(origin)
                    yield f"{name}_{group}_{feature}", found


def _images(scan: Scan, parameters: Parameters) -> Iterator[tuple[str, Array, ImageSettings]]:
    for kind, settings in parameters.image_types.items():
        for task, own in filter_tasks(kind, settings, scan):
            yield from ((name, values, own) for name, values in task().items())


def _describer(
    group: str,
    names: Sequence[str],
    scan: Scan,
    settings: ImageSettings,
    radius: int,
    shape: tuple[int, ...],
    places: Array,
    values: Array,
    levels: Levels,
) -> Callable[[Array], Array]:
    """What gives the records of some centres, in an image with these values at these places."""
    axes, top = settings.axes(scan.dimensions), int(levels.gray[-1])
    level = np.zeros(np.prod(shape), np.uint16)
    if group == "firstorder":
        level[places] = levels.rank[:-1]
        image = np.full(len(level), np.nan)
        image[places] = values
        return partial(
            first_order_windows,
            level,
            image,
            window=make_window(shape, axes, radius),
            shift=settings.voxel_array_shift,
            voxel_mm3=float(scan.spacing_zyx_mm.prod()),
            wanted=names,
        )
    if top > MAX_GRAY_LEVEL:
        raise DeclinedError(
            f"the mask spans {top:,} grey levels and the limit for a map is {MAX_GRAY_LEVEL:,}: "
            "choose a larger binWidth, or a binCount"
        )
    level[places] = levels.gray[levels.rank[:-1]]
    distances = (1,) if group in ("glrlm", "glszm") else settings.distances
    steps = directions(axes, distances)
    if group == "glcm":  # Only the directions in which some window holds a pair count.
        paired = (find_neighbours(scan.region, axes, distances).previous < len(values)).any(axis=1)
        steps = steps[paired & (np.abs(steps).max(axis=1) <= 2 * radius)]
    window = make_window(shape, axes, radius, steps)
    if group == "glcm":
        return partial(glcm_windows, level, window=window, top=top, wanted=names)
    if group == "ngtdm":
        return partial(ngtdm_windows, level, window=window, top=top)
    alpha = min(settings.gldm_a, top)
    return partial(size_windows, group, level, window=window, top=top, alpha=alpha, wanted=names)
