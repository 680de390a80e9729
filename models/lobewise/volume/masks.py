"""Read a lesion mask that someone drew or corrected, from NIfTI or a DICOM segmentation."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import SegmentationStorage

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lesion
from lobewise.volume.elements import PIXEL_DATA, NotDicomError, map_file, walk
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.header import GEOMETRY_KEYWORDS, Plane, read_pixel_format, read_plane
from lobewise.volume.limits import MAX_SLICES, check_size
from lobewise.volume.nifti import is_nifti, read_nifti
from lobewise.volume.pixels import Frames
from lobewise.volume.stack import SAME_POSITION_MM, plane_grid
from lobewise.volume.values import Values, tags_of

_LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"
_SEG_TAGS = tags_of(
    GEOMETRY_KEYWORDS
    + """
    SOPClassUID FrameOfReferenceUID SpacingBetweenSlices SegmentationType MaximumFractionalValue
    SegmentSequence SegmentNumber SegmentLabel SegmentedPropertyTypeCodeSequence CodeMeaning
    SegmentIdentificationSequence ReferencedSegmentNumber
    """
)
_MAX_FRAMES = 10 * MAX_SLICES
_NO_MASK = "The mask is neither NIfTI nor a DICOM segmentation."
_NAMES = {
    Lesion.GROUND_GLASS: re.compile(r"ground.?glass|\bggo", re.IGNORECASE),
    Lesion.CONSOLIDATION: re.compile(r"consolidat", re.IGNORECASE),
}
_IGNORED = re.compile(r"\b(lobes?|lungs?|background|pleural (fluid|effusion))\b", re.IGNORECASE)
_FINDING = re.compile(r"lesion|opacit|infect|pneumon", re.IGNORECASE)


def read_mask(
    path: Path, frame_of_reference_uid: str | None = None, max_voxels: int | None = None
) -> tuple[Mask, Grid]:
    """A lesion mask, 1 for ground glass and 2 for consolidation, on the file's own grid.

    A SEG's segments are recognised by name, and its lobes and fluid are ignored. Given the images'
    frame of reference, a SEG that was drawn in another is declined.
    """
    if not path.is_file():
        raise DeclinedError("The lesion mask does not exist, or is not a file.")
    if is_nifti(path):
        return read_nifti(path, convert=_lesion_labels, max_voxels=max_voxels)
    try:
        file = walk(map_file(path), _SEG_TAGS)
    except NotDicomError as error:
        raise DeclinedError(_NO_MASK) from error
    seg = Values.from_file(file)
    if seg.text("SOPClassUID") not in (SegmentationStorage, _LABEL_MAP_STORAGE):
        raise DeclinedError(_NO_MASK)
    if frame_of_reference_uid and seg.text("FrameOfReferenceUID") != frame_of_reference_uid:
        raise DeclinedError("The segmentation was drawn on another scan.")
    return _read_seg(seg, file.transfer_syntax_uid, max_voxels)


def _lesion_labels(values: NDArray[Any]) -> Mask:
    if (other := values[(values != 0) & (values != 1) & (values != 2)]).size:
        raise DeclinedError(
            f"The mask holds the value {other[0]:g}. "
            "It may hold only 0, 1 for ground glass and 2 for consolidation."
        )
    return values.astype(np.uint8)


def _read_seg(seg: Values, syntax: str, max_voxels: int | None) -> tuple[Mask, Grid]:
    if seg.count("PerFrameFunctionalGroupsSequence") > _MAX_FRAMES:
        raise DeclinedError(f"The segmentation has more frames than the limit of {_MAX_FRAMES:,}.")
    pixels, frames = read_pixel_format(seg), seg.frames()
    if pixels is None or pixels.bits_allocated not in (1, 8, 16):
        raise DeclinedError("The segmentation has no pixel data: it is truncated or corrupt.")
    planes = [plane for frame in frames if (plane := read_plane(frame))]
    if not len(planes) == len(frames) == (seg.integer("NumberOfFrames") or 1):
        raise DeclinedError("The segmentation does not say where each of its frames lies.")
    step_mm = frames[0].number("SpacingBetweenSlices") or frames[0].number("SliceThickness")
    grid, spans = _seg_grid(planes, (pixels.rows, pixels.columns), abs(step_mm or 0))
    check_size(grid.shape_zyx[0], pixels.rows, pixels.columns, max_voxels=max_voxels)
    classes = _lesion_segments(seg)
    label_map = seg.text("SegmentationType") == "LABELMAP"
    numbers = [frame.binary("ReferencedSegmentNumber") for frame in frames]
    used = [index for index, number in enumerate(numbers) if label_map or number in classes]
    check_size(-(-len(used) // len(Lesion)), pixels.rows, pixels.columns, max_voxels=max_voxels)

    by_number = np.zeros(1 << 16, np.uint8)
    by_number[list(classes)] = list(classes.values())
    threshold = (seg.binary("MaximumFractionalValue") or 1) / 2
    stored = Frames(seg.elements[PIXEL_DATA], syntax, pixels, len(frames))
    mask = np.zeros(grid.shape_zyx, np.uint8)
    for index in used:
        values = stored[index]
        labels = (
            by_number[values] if label_map else (values >= threshold) * by_number[numbers[index]]
        )
        # Where a reader's segments overlap, the denser class holds.
        np.maximum(mask[spans[index]], labels, out=mask[spans[index]])
    return mask, grid


def _lesion_segments(seg: Values) -> dict[int, Lesion]:
    """The lesion class of each segment that has one. The label outranks the code."""
    classes = {}
    for segment in seg.items("SegmentSequence"):
        number, label = (
            (segment.binary("SegmentNumber") or 0) & 0xFFFF,
            segment.text("SegmentLabel"),
        )
        meaning = segment.first("SegmentedPropertyTypeCodeSequence").text("CodeMeaning")
        for name in (label.replace("_", " "), meaning):
            if len(found := [kind for kind, words in _NAMES.items() if words.search(name)]) == 1:
                classes[number] = found[0]
                break
        else:
            names = f"{label} {meaning}".replace("_", " ")
            if number and (_FINDING.search(names) or not _IGNORED.search(names)):
                raise DeclinedError(
                    f"Segment {number} is not named as ground glass, consolidation or a lobe."
                )
    if not classes:
        raise DeclinedError("The segmentation has no ground glass or consolidation segment.")
    return classes


def _seg_grid(
    planes: list[Plane], size_yx: tuple[int, int], stated_step_mm: float
) -> tuple[Grid, list[slice]]:
    """The grid through a SEG's frames, which may skip empty slices, and where each frame goes."""
    shapes = np.array([plane.orientation + plane.pixel_spacing_mm for plane in planes])
    if np.ptp(shapes, axis=0).max() > 2e-3:
        raise DeclinedError("The segmentation's frames differ in orientation or pixel size.")
    normal = np.array(planes[0].normal)
    positions = np.array([plane.position_mm for plane in planes])
    depths = positions @ normal
    first, last = int(depths.argmin()), int(depths.argmax())
    depths -= depths[first]
    steps = np.diff(np.sort(depths))
    steps = steps[steps > SAME_POSITION_MM]
    step = float(np.quantile(steps, 0.5, method="lower")) if steps.size else np.inf
    # With few frames, only the stated step tells a thin slice from a skipped one.
    if SAME_POSITION_MM < stated_step_mm < 0.9 * step:
        step = stated_step_mm
    if step == np.inf:
        raise DeclinedError("The segmentation does not state its slice spacing.")
    intervals = max(round(depths[last] / step), 1) if steps.size else 0
    travel = (positions[last] - positions[first]) / intervals if intervals else normal * step
    z = depths / (travel @ normal)
    # Frames of an unevenly spaced series fall between whole steps, so they get a finer grid.
    fine = 1 if np.abs(z - z.round()).max() < 0.2 or 3 * (intervals + 1) > MAX_SLICES else 3
    astray = positions - positions[first] - np.outer(z, travel)
    if np.linalg.norm(astray, axis=1).max() > max(planes[0].pixel_spacing_mm):
        raise DeclinedError("The segmentation's frames are shifted against each other.")
    grid = plane_grid(planes[first], (fine * (intervals + 1), *size_yx), travel / fine)
    grid.affine[:3, 3] -= travel / fine * (fine // 2)
    return grid, [slice(start, start + fine) for start in np.rint(z * fine).astype(int).tolist()]
