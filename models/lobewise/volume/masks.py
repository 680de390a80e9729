"""Read a mask that someone drew or corrected: its segments, or what they say of the chest."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import RTStructureSetStorage, SegmentationStorage

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import FLUID, Lesion, Lobe
from lobewise.volume import contours, seg
from lobewise.volume.elements import NotDicomError, map_file, walk
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.images import ImageSource, as_path, is_itk_file
from lobewise.volume.label_maps import read_label_map
from lobewise.volume.nifti import is_nifti, read_nifti
from lobewise.volume.outlines import Outlines, Segment
from lobewise.volume.values import Values, tags_of

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_TAGS = tags_of(f"SOPClassUID {seg.KEYWORDS} {contours.KEYWORDS}")
_REFERENCE_TAGS = tags_of(
    """
    ReferencedSeriesSequence SeriesInstanceUID ReferencedFrameOfReferenceSequence
    RTReferencedStudySequence RTReferencedSeriesSequence
    """
)
_NO_MASK = "The mask is neither NIfTI nor a DICOM segmentation."
_NAMES = {
    Lesion.GROUND_GLASS: re.compile(r"ground.?glass|\bggo", re.IGNORECASE),
    Lesion.CONSOLIDATION: re.compile(r"consolidat", re.IGNORECASE),
}
_IGNORED = re.compile(
    r"\b(lobes?|lungs?|background|body|external|pleural (fluid|effusion))\b", re.IGNORECASE
)
_FINDING = re.compile(r"lesion|opacit|infect|pneumon", re.IGNORECASE)
_FLUID = re.compile(r"pleural (fluid|effusion)")


class Drawing(NamedTuple):
    """`lesions` has 1 for ground glass and 2 for consolidation, and `named` says that it means so.

    `anatomy` lists the labels of the lobes and the fluid that the file has segments for.
    `paint_anatomy` gives their label map. All is on the file's own `grid`.
    """

    lesions: Mask
    grid: Grid
    named: bool = False
    anatomy: frozenset[int] = frozenset()
    paint_anatomy: Callable[[], Mask] | None = None


def read_outlines(
    source: ImageSource, scan_grid: Grid, frame_of_reference_uid: str | None = None
) -> Outlines:
    """Every segment of a label map, a SEG or an RTSTRUCT, which is filled on the scan's grid."""
    path = as_path(source)
    if path is None or not is_dicom(path):
        return read_label_map(source)
    return _read_dicom(path, frame_of_reference_uid, None, scan_grid)


def is_dicom(path: Path) -> bool:
    """Whether a file is DICOM, sound or not."""
    if not path.is_file() or is_nifti(path) or is_itk_file(path):
        return False
    try:
        walk(map_file(path), (), last_tag=0x00080000)
    except DeclinedError as error:
        return not isinstance(error, NotDicomError)
    return True


def referenced_series(source: "ImageSource | None") -> str | None:
    """The UID of the series that a SEG or an RTSTRUCT says it was drawn on."""
    if (path := as_path(source)) is None or not is_dicom(path):
        return None
    mask = Values.from_file(walk(map_file(path), _REFERENCE_TAGS))
    study = mask.first("ReferencedFrameOfReferenceSequence").first("RTReferencedStudySequence")
    series = study.first("RTReferencedSeriesSequence"), mask.first("ReferencedSeriesSequence")
    return series[0].text("SeriesInstanceUID") or series[1].text("SeriesInstanceUID") or None


def read_mask(
    source: ImageSource,
    frame_of_reference_uid: str | None = None,
    max_voxels: int | None = None,
    scan_grid: Grid | None = None,
) -> Drawing:
    """A reader's lesions and, where segments are named so, their lobes and fluid.

    Given the images' frame of reference, a SEG that was drawn in another is declined. An RTSTRUCT
    needs their grid.
    """
    path = as_path(source)
    if path and not path.is_file():
        raise DeclinedError("The lesion mask does not exist, or is not a file.")
    if path and is_nifti(path):
        return Drawing(*read_nifti(path, convert=_lesion_labels, max_voxels=max_voxels))
    if path and not is_itk_file(path):
        outlines = _read_dicom(path, frame_of_reference_uid, max_voxels, scan_grid)
    else:
        outlines = read_label_map(source)
    segments = outlines.segments
    # Where a reader's segments overlap, the denser class holds.
    if outlines.dicom or any(_class_of(segment) or _is_anatomy(segment) for segment in segments):
        lesions = outlines.paint(_lesion_segments(segments))
        parts = {each: label for each in segments if (label := _part_of(each))}
        paint = partial(outlines.paint, parts)
        return Drawing(lesions, outlines.grid, True, frozenset(parts.values()), paint)
    labels = _lesion_labels(np.array([segment.number for segment in segments]))
    return Drawing(outlines.paint(dict(zip(segments, labels.tolist(), strict=True))), outlines.grid)


def _read_dicom(
    path: Path, frame_of_reference_uid: str | None, max_voxels: int | None, scan_grid: Grid | None
) -> Outlines:
    try:
        file = walk(map_file(path), _TAGS)
    except NotDicomError as error:
        raise DeclinedError(_NO_MASK) from error
    values = Values.from_file(file)
    kind = values.text("SOPClassUID")
    if kind in (SegmentationStorage, _LABEL_MAP_STORAGE):
        return seg.read_seg(values, file.transfer_syntax_uid, frame_of_reference_uid, max_voxels)
    if kind == RTStructureSetStorage and scan_grid:
        return contours.read_contours(values, scan_grid, frame_of_reference_uid)
    raise DeclinedError(_NO_MASK)


def _lesion_labels(values: NDArray[Any]) -> Mask:
    if (other := values[(values != 0) & (values != 1) & (values != 2)]).size:
        raise DeclinedError(
            f"The mask holds the value {other[0]:g}. "
            "It may hold only 0, 1 for ground glass and 2 for consolidation."
        )
    return values.astype(np.uint8)


def _class_of(segment: Segment) -> Lesion | None:
    """The label outranks the code."""
    for name in (segment.name.replace("_", " "), segment.meaning):
        if len(found := [kind for kind, words in _NAMES.items() if words.search(name)]) == 1:
            return found[0]
    return None


def _part_of(segment: Segment) -> int | None:
    if _class_of(segment) or not _is_anatomy(segment):
        return None
    for name in (segment.name.replace("_", " ").lower(), segment.meaning.lower()):
        words = set(re.findall("[a-z]+", name))
        lobes = [lobe.value for lobe in Lobe if {"lobe", *lobe.key.split("_")} <= words]
        if len(lobes) == 1:
            return lobes[0]
        if _FLUID.search(name):
            return FLUID
    return None


def _is_anatomy(segment: Segment) -> bool:
    names = f"{segment.name} {segment.meaning}".replace("_", " ")
    return bool(_IGNORED.search(names) and not _FINDING.search(names))


def _lesion_segments(segments: Sequence[Segment]) -> dict[Segment, int]:
    """The lesion class of each segment that has one."""
    classes = {}
    for segment in segments:
        if kind := _class_of(segment):
            classes[segment] = kind.value
        elif not _is_anatomy(segment):
            raise DeclinedError(
                f"Segment {segment.number} is not named as ground glass, consolidation or a lobe."
            )
    if not classes:
        raise DeclinedError("The segmentation has no ground glass or consolidation segment.")
    return classes
