"""From an image and a mask to the features."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache, partial
from typing import Any

import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics import diagnostics
from lobewise.radiomics.firstorder import first_order_features
from lobewise.radiomics.glcm import glcm_features
from lobewise.radiomics.inputs import (
    Label,
    Pair,
    binary_mask,
    choose_segments,
    placed_mask,
    read_pair,
)
from lobewise.radiomics.names import SHAPE_CLASSES
from lobewise.radiomics.ngtdm import ngtdm_features
from lobewise.radiomics.parameters import (
    ImageSettings,
    Parameters,
    ParameterSource,
    load_parameters,
)
from lobewise.radiomics.preprocessing import needs_preprocessing, preprocess
from lobewise.radiomics.region import Array, Neighbours, find_neighbours, select_label
from lobewise.radiomics.scan import Scan, bin_image, filter_tasks, make_scan, thread_pool
from lobewise.radiomics.shape import shape_2d_features, shape_features
from lobewise.radiomics.sizes import FAMILIES, size_features
from lobewise.volume.images import ImageSource
from lobewise.volume.outlines import Segment

Features = dict[str, float]

MAX_LABELS = 4096


def extract(
    image: ImageSource,
    mask: ImageSource,
    params: ParameterSource = None,
    *,
    label: Label = None,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """The features of an image inside a mask, by name.

    The image is whatever `analyze` reads. The mask is a label map, a SEG or an RTSTRUCT. Every
    non-zero voxel counts unless `label` gives a segment's number or name, or a list of them.

    `params` is a pyradiomics parameter file or its content, and `settings` overrides its `setting`
    section. Without it, a 3D image gives Huang's 1,316 features on its own grid. Only the entries
    that `additionalInfo` adds are not floats. `threads` defaults to NUMBA_NUM_THREADS and never
    changes a value.
    """
    pair = read_pair(image, mask)
    parameters = load_parameters(params, pair.image.GetDimension(), settings)
    return extract_segments(pair, chosen_segments(pair, label, parameters), parameters, threads)


def extract_labels(
    image: ImageSource,
    mask: ImageSource,
    params: ParameterSource = None,
    *,
    settings: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> list[dict[str, Any]]:
    """A row for each label of a mask: its `label`, `name` and `layer`, and then its features.

    A segment that cannot be measured has the cause under `declined`, and no features.
    """
    pair = read_pair(image, mask)
    parameters = load_parameters(params, pair.image.GetDimension(), settings)
    segments = pair.outlines.segments
    if not 0 < len(segments) <= MAX_LABELS:
        raise DeclinedError(f"the mask has {len(segments):,} labels: it needs 1 to {MAX_LABELS:,}")
    rows = [
        {"label": segment.number, "name": segment.name, "layer": segment.layer}
        | features_or_cause(partial(extract_segments, pair, [segment], parameters, threads))
        for segment in segments
    ]
    if all(row["declined"] for row in rows):
        raise DeclinedError(rows[0]["declined"])
    return rows


def features_or_cause(measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """For one of many regions, where a refusal must not stop the rest."""
    try:
        return {"declined": "", **measure()}
    except DeclinedError as refusal:
        return {"declined": str(refusal)}


def chosen_segments(pair: Pair, label: Label, parameters: Parameters) -> list[Segment]:
    own = parameters.settings
    return choose_segments(pair.outlines, own.label if label is None else label, own.label_channel)


def extract_segments(
    pair: Pair, segments: Sequence[Segment], parameters: Parameters, threads: int | None = None
) -> dict[str, Any]:
    """The features of some segments as one region."""
    settings = parameters.settings
    if not (needs_preprocessing(settings) or settings.additional_info):  # No copy of the mask.
        inside = placed_mask(pair, segments, settings).view(bool)
        values, spacing = sitk.GetArrayViewFromImage(pair.image), pair.image.GetSpacing()
        return _extract(make_scan(values, inside, spacing, settings), parameters, threads)
    given = pair.image, binary_mask(pair, segments, settings)
    image, mask = preprocess(*given, settings)
    inside = sitk.GetArrayViewFromImage(mask).view(bool)
    scan = make_scan(sitk.GetArrayViewFromImage(image), inside, image.GetSpacing(), settings)
    info = diagnostics.describe(given, (image, mask), scan, parameters)
    return info | _extract(scan, parameters, threads)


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
    settings = parameters.settings
    chosen = select_label(mask, settings.label if label is None else label)
    if not (needs_preprocessing(settings) or settings.additional_info):
        return _extract(make_scan(values, chosen, spacing, settings), parameters, threads)
    images = [sitk.GetImageFromArray(array) for array in (values, chosen.view(np.uint8))]
    for image in images:
        image.SetSpacing(spacing)
    return extract(images[0], images[1], params, label=1, threads=threads)


def _extract(scan: Scan, parameters: Parameters, threads: int | None) -> Features:
    # Each filter and each image is one task on one thread, so no sum depends on their number.
    with thread_pool(threads) as pool:
        return _run(pool, scan, parameters)


def _run(pool: ThreadPoolExecutor, scan: Scan, parameters: Parameters) -> Features:
    wanted = {k: v for k, v in parameters.features.items() if k not in SHAPE_CLASSES}
    image_types = parameters.image_types if wanted else {}
    jobs = [job for kind, own in image_types.items() for job in filter_tasks(kind, own, scan)]
    # Reversed, since the slowest filters are usually listed last.
    filtering = {pool.submit(jobs[n][0]): n for n in reversed(range(len(jobs)))}
    shapes = pool.submit(_shapes, scan, parameters)
    find = cache(partial(find_neighbours, scan.region))
    neighbours = {
        own: tuple(find(own.axes(scan.dimensions), reach) for reach in ((1,), own.distances))
        for own in image_types.values()
    }
    describing = {}
    for done in as_completed(filtering):
        number = filtering.pop(done)
        own = jobs[number][1]
        touching, distant = neighbours[own]
        describe = partial(_describe, scan, touching, distant, own, wanted)
        describing[number] = [pool.submit(describe, *image) for image in done.result().items()]
    features = shapes.result()
    for number in sorted(describing):
        for task in describing[number]:
            features |= task.result()
    return features


def _shapes(scan: Scan, parameters: Parameters) -> Features:
    found, outline = {}, scan.outline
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
    scan: Scan,
    touching: Neighbours,
    distant: Neighbours,
    settings: ImageSettings,
    wanted: dict[str, tuple[str, ...]],
    name: str,
    values: Array,
) -> Features:
    """One image's first-order and texture features."""
    defined, levels = bin_image(name, values, settings)
    records = {}
    if "firstorder" in wanted:
        records["firstorder"] = first_order_features(
            defined.astype(float, copy=False),
            levels,
            settings.voxel_array_shift,
            float(scan.spacing_zyx_mm.prod()),
        )
    if "glcm" in wanted:
        records["glcm"] = glcm_features(levels.rank, levels.gray, distant.previous)
    if not wanted.keys().isdisjoint(FAMILIES):
        records |= size_features(levels, touching, distant, settings.gldm_a)
    if "ngtdm" in wanted:
        records["ngtdm"] = ngtdm_features(levels, distant)
    return _named(name, {group: _average(found) for group, found in records.items()}, wanted)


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
