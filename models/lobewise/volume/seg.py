"""Read a DICOM segmentation, on the grid through its own frames."""

from collections.abc import Mapping

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.volume.elements import PIXEL_DATA
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.header import GEOMETRY_KEYWORDS, Plane, read_pixel_format, read_plane
from lobewise.volume.limits import MAX_SLICES, check_size
from lobewise.volume.outlines import Outlines, Segment
from lobewise.volume.pixels import Frames
from lobewise.volume.stack import SAME_POSITION_MM, plane_grid
from lobewise.volume.values import Values

KEYWORDS = f"""{GEOMETRY_KEYWORDS}
    FrameOfReferenceUID SpacingBetweenSlices SegmentationType MaximumFractionalValue
    SegmentSequence SegmentNumber SegmentLabel SegmentedPropertyTypeCodeSequence CodeMeaning
    SegmentIdentificationSequence ReferencedSegmentNumber
"""
_MAX_FRAMES = 10 * MAX_SLICES


def read_seg(
    seg: Values, syntax: str, frame_of_reference_uid: str | None, max_voxels: int | None
) -> Outlines:
    if frame_of_reference_uid and seg.text("FrameOfReferenceUID") != frame_of_reference_uid:
        raise DeclinedError("The segmentation was drawn on another scan.")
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
    label_map = seg.text("SegmentationType") == "LABELMAP"
    numbers = [frame.binary("ReferencedSegmentNumber") for frame in frames]
    segments = tuple(
        Segment(
            number,
            segment.text("SegmentLabel"),
            segment.first("SegmentedPropertyTypeCodeSequence").text("CodeMeaning"),
        )
        for segment in seg.items("SegmentSequence")
        if (number := (segment.binary("SegmentNumber") or 0) & 0xFFFF)  # 0 is the background.
    )

    def paint(wanted: Mapping[Segment, int]) -> Mask:
        values = {int(segment.number): value for segment, value in wanted.items()}
        used = [index for index, number in enumerate(numbers) if label_map or number in values]
        layers = max(len(set(values.values())), 2)
        check_size(-(-len(used) // layers), pixels.rows, pixels.columns, max_voxels=max_voxels)
        by_number = np.zeros(1 << 16, np.uint8)
        by_number[list(values)] = list(values.values())
        threshold = (seg.binary("MaximumFractionalValue") or 1) / 2
        stored = Frames(seg.elements[PIXEL_DATA], syntax, pixels, len(frames))
        mask = np.zeros(grid.shape_zyx, np.uint8)
        for index in used:
            frame = stored[index]
            painted = (
                by_number[frame] if label_map else (frame >= threshold) * by_number[numbers[index]]
            )
            np.maximum(mask[spans[index]], painted, out=mask[spans[index]])
        return mask

    return Outlines(segments, grid, paint, dicom=True)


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
