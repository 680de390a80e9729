"""What an analysis writes only on request: other regions' features, and the processed image."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobewise.analysis import Analysis
from lobewise.findings.lesions import split_lesions
from lobewise.profiles.smoothing import smooth
from lobewise.profiles.table import write_table
from lobewise.radiomics.extraction import extract_arrays, extract_segments, features_or_cause
from lobewise.radiomics.inputs import Pair
from lobewise.radiomics.parameters import ParameterSource, load_parameters, read_parameters
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Grid
from lobewise.volume.images import to_itk
from lobewise.volume.nifti import write_nifti
from lobewise.volume.outlines import Outlines, Segment
from lobewise.volume.resample import resample_mask

# Under other settings a feature is another quantity, and no model may take it for the standard one.
CUSTOM_PREFIX = "custom_"
REGIONS_FILE, CUSTOM_FILE = "regions.csv", "custom_features.csv"
NUMBERS_FILE, PROCESSED_FOLDER = "lesion_numbers.nii.gz", "processed"
_PROCESSED = ("image", "lobes", "lesions", "lesion_numbers")
FILES = (
    REGIONS_FILE,
    CUSTOM_FILE,
    NUMBERS_FILE,
    *(f"{PROCESSED_FOLDER}/{name}.nii.gz" for name in _PROCESSED),
)

Row = dict[str, Any]


@dataclass(frozen=True)
class Extras:
    """`params` is the content of a pyradiomics parameter file."""

    regions: bool = False
    processed: bool = False
    params: Mapping[str, Any] | None = None

    @classmethod
    def checked(cls, regions: bool, processed: bool, params: ParameterSource) -> "Extras":
        """Declines a faulty parameter file before any scan is read."""
        content = None if params is None else read_parameters(params)
        load_parameters(content, 3)
        return cls(regions, processed, content)


def lesion_numbers(segmentation: Segmentation) -> NDArray[np.uint16]:
    """Each lesion's id in the report. Specks have none."""
    numbers = np.zeros(segmentation.lesions.shape, np.uint16)
    for number, piece in enumerate(split_lesions(segmentation.lesions, segmentation.image.grid), 1):
        numbers[piece.box][piece.inside] = number
    return numbers


def region_features(analysis: Analysis, params: Mapping[str, Any] | None = None) -> list[Row]:
    """A row for each whole lobe and each lesion. One that cannot be measured says why."""
    report, segmentation = analysis.report, analysis.segmentation
    measure = _measurer(analysis, params)
    in_lobes, in_lesions = measure(segmentation.lobes), measure(lesion_numbers(segmentation))
    lobes = [
        {"region": "lobe", "number": lobe.value, "lobe": lobe.key, "volume_ml": burden.volume_ml}
        | in_lobes(lobe.value)
        for lobe, burden in report.lobes.items()
    ]
    return lobes + [
        {"region": "lesion", "number": one.id, "lobe": one.lobe, "volume_ml": one.volume_ml}
        | in_lesions(one.id)
        for one in report.lesions
    ]


def _measurer(
    analysis: Analysis, params: Mapping[str, Any] | None
) -> Callable[[NDArray[Any]], Callable[[int], Row]]:
    """Takes a label map on the 1 mm grid, and then a label in it."""
    chest, volume = analysis.segmentation.image, analysis.volume
    partial_scan = analysis.report.coverage == "partial"
    if params is None:
        hu = smooth(chest.hu)

        def features(labels: NDArray[Any], label: int) -> Row:
            return extract_arrays(hu, labels, chest.grid.spacing_xyz_mm, label=label)
    else:
        image, parameters = to_itk(volume.hu, volume.grid), load_parameters(params, 3)

        def features(labels: NDArray[Any], label: int) -> Row:
            one = Outlines((Segment(label),), volume.grid, lambda _: (labels == label).view("u1"))
            found = extract_segments(Pair(image, one), one.segments, parameters)
            return {
                name if name.startswith("diagnostics_") else CUSTOM_PREFIX + name: value
                for name, value in found.items()
            }

    def of_map(labels: NDArray[Any]) -> Callable[[int], Row]:
        if partial_scan:
            return lambda _: {"declined": "The scan misses too much of the lungs."}
        placed = labels if params is None else _resampled(labels, chest.grid, volume.grid)
        return lambda label: features_or_cause(partial(features, placed, label))

    return of_map


def _resampled(labels: NDArray[Any], source: Grid, target: Grid) -> NDArray[Any]:
    """Nearest neighbours, a byte at a time."""
    if labels.dtype == np.uint8:
        return resample_mask(labels, source, target)
    low, high = (resample_mask(b.astype(np.uint8), source, target) for b in (labels, labels >> 8))
    return high.astype(np.uint16) << 8 | low


def write_extras(analysis: Analysis, folder: Path, extras: Extras) -> tuple[Row, list[str]]:
    """Write what is asked for, and remove what an earlier analysis left.

    Returns the features of all lesions under `extras.params`, and what could not be measured.
    """
    remove_extras(folder)
    segmentation, custom, warnings = analysis.segmentation, {}, []
    chest = segmentation.image.grid
    if extras.params is not None and analysis.features:
        lesions = (segmentation.lesions != 0).view(np.uint8)
        custom = _measurer(analysis, extras.params)(lesions)(1)
        if cause := custom.pop("declined"):
            warnings.append(f"The parameter file gave no features: {cause}")
        else:
            write_table(folder / CUSTOM_FILE, [custom])
    if extras.regions:
        numbers = _resampled(lesion_numbers(segmentation), chest, analysis.volume.grid)
        write_nifti(folder / NUMBERS_FILE, numbers, analysis.volume.grid)
        write_table(folder / REGIONS_FILE, region_features(analysis, extras.params))
    if extras.processed:
        (folder / PROCESSED_FOLDER).mkdir(exist_ok=True)
        for name, values in zip(_PROCESSED, _processed(segmentation), strict=True):
            write_nifti(folder / PROCESSED_FOLDER / f"{name}.nii.gz", values, chest)
    return custom, warnings


def _processed(segmentation: Segmentation) -> Iterator[NDArray[Any]]:
    yield smooth(segmentation.image.hu)
    yield from (segmentation.lobes, segmentation.lesions, lesion_numbers(segmentation))


def remove_extras(folder: Path) -> None:
    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        (folder / PROCESSED_FOLDER).rmdir()
