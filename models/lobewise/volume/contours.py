"""An RT structure set's contours, filled on the grid of the scan that they were drawn on."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.datadict import keyword_dict

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.outlines import Outlines, Segment
from lobewise.volume.values import Values

KEYWORDS = """
    StructureSetROISequence ROINumber ROIName ReferencedFrameOfReferenceUID ROIContourSequence
    ReferencedROINumber ContourSequence ContourGeometricType ContourData
"""
_OFF_SLICE = 0.25  # of the slice spacing


def read_contours(structures: Values, grid: Grid, frame_of_reference_uid: str | None) -> Outlines:
    """The structures that have closed contours. Points and open lines enclose nothing."""
    closed = defaultdict(list)
    for roi in structures.items("ROIContourSequence"):
        for contour in roi.items("ContourSequence"):
            if contour.text("ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR"):
                closed[roi.integer("ReferencedROINumber")].append(contour)
    contours = {}
    for roi in structures.items("StructureSetROISequence"):
        if (number := roi.integer("ROINumber")) is None or number not in closed:
            continue
        if frame_of_reference_uid not in (None, "", roi.text("ReferencedFrameOfReferenceUID")):
            raise DeclinedError("The structure set was drawn on another scan.")
        contours[Segment(number, roi.text("ROIName"))] = closed[number]

    def paint(wanted: Mapping[Segment, int]) -> Mask:
        mask = np.zeros(grid.shape_zyx, np.uint8)
        for segment in sorted(wanted, key=wanted.__getitem__):
            by_slice = defaultdict(list)
            for contour in contours[segment]:
                points = grid.to_index(_points_mm(contour))
                z = round(points[:, 2].mean())
                if not 0 <= z < len(mask) or np.abs(points[:, 2] - z).max() > _OFF_SLICE:
                    raise DeclinedError(
                        f"The contours of structure {segment} do not lie on the scan's slices."
                    )
                by_slice[z].append(points[:, :2])
            for z, polygons in by_slice.items():
                mask[z][fill_polygons(polygons, grid.shape_zyx[1:])] = wanted[segment]
        return mask

    return Outlines(tuple(contours), grid, paint, dicom=True)


def _points_mm(contour: Values) -> NDArray[np.float64]:
    try:
        text = bytes(contour.elements[keyword_dict["ContourData"]]).rstrip(b"\0")
        points = np.array([float(part) for part in text.split(b"\\")]).reshape(-1, 3)
    except (KeyError, TypeError, ValueError):
        points = np.array([np.nan])
    if not np.abs(points).max() < 1e6:
        raise DeclinedError("A contour of the structure set is corrupt.")
    return points


def fill_polygons(polygons_xy: list[NDArray[Any]], shape_yx: tuple[int, ...]) -> NDArray[np.bool_]:
    """The pixels whose centres lie in an odd number of polygons, so that an inner one is a hole."""
    height, width = shape_yx
    (x0, y0), (x1, y1) = (
        np.concatenate([np.roll(polygon, shift, axis=0) for polygon in polygons_xy]).T
        for shift in (0, 1)
    )
    first, stop = np.sort(np.ceil([y0, y1]).clip(0, height).astype(int), axis=0)
    edge = np.repeat(np.arange(len(x0)), stop - first)
    y = np.arange(len(edge)) - edge.searchsorted(edge) + first[edge]
    x = x0[edge] + (y - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    crossings = np.zeros((height, width + 1), np.uint8)
    np.bitwise_xor.at(crossings, (y, np.ceil(x).clip(0, width).astype(int)), 1)
    return np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1] != 0
