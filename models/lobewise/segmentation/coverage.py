"""How much of the lungs a scan holds.

A whole lung is walled in on every side. So wherever a line leaves it and meets no tissue, the
lung is cut: by the scan's edge, by the rim of the field of view or by blank padding alike.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.segmentation.result import Coverage
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Grid, Mask, bounding_box

Flags = NDArray[np.bool_]

WALL_HU = -250
# A cut's area, as a share of the lungs' widest parallel section. This much loses under 0.5%.
SLIVER_SECTION = 0.05
# Just under the least section at which any of 408 pairs of lungs had lost 12% of its volume.
PARTIAL_SECTION = {
    "base": 0.40,
    "top": 0.46,
    "front": 0.32,
    "back": 0.56,
    "right side": 0.5,
    "left side": 0.5,
}
BASES_ONLY_MM = 110
# A cut through the mediastinum opens no lung. It leaves no room for the other lung either.
LESSER_LUNG_SHARE = 0.3
HEMITHORAX_MM = 60

_ENDS = (("base", "top"), ("front", "back"), ("right side", "left side"))


def check_coverage(sides: Mask, wall: Flags, grid: Grid) -> tuple[Coverage, list[str]]:
    """`sides` holds both pleural cavities and `wall` all tissue, on an upright grid."""
    cuts = {
        end: _cut_section(sides, wall, axis, outward)
        for axis, ends in enumerate(_ENDS)
        for end, outward in zip(ends, (-1, 1), strict=True)
    }
    if end := _missing_hemithorax(sides, wall, grid):
        cuts[end] = 1.0
    height_mm = np.count_nonzero(sides.any(axis=(1, 2))) * grid.spacing_xyz_mm[2]
    if cuts["top"] >= PARTIAL_SECTION["top"] and height_mm < BASES_ONLY_MM:
        raise DeclinedError(f"the scan shows only the lowest {height_mm:.0f} mm of the lungs")
    ends = " and ".join(end for end, section in cuts.items() if section >= SLIVER_SECTION)
    # The volume beyond a cut grows as the square of its section, so several cuts add as squares.
    if math.hypot(*(cuts[end] / limit for end, limit in PARTIAL_SECTION.items())) >= 1:
        return Coverage.PARTIAL, [f"The scan cuts through the lungs at the {ends}."]
    if ends:
        return Coverage.SLIVER_MISSING, [
            f"A thin part of the lungs lies outside the scan, at the {ends}. "
            "Volumes may be a few percent low."
        ]
    return Coverage.WHOLE, []


def _cut_section(sides: Mask, wall: Flags, axis: int, outward: int) -> float:
    """The lines that meet lung before tissue on their way in, over the widest section."""
    # From the side, one lung stands behind the other, so each is measured against itself.
    lungs = [sides == LEFT, sides == RIGHT] if axis == 2 else [sides > 0]
    first = np.moveaxis((sides > 0) | wall, axis, 0)[::-outward].argmax(axis=0)[None]
    sections = []
    for lung in (np.moveaxis(lung, axis, 0)[::-outward] for lung in lungs):
        widest = np.count_nonzero(lung, axis=(1, 2)).max()
        sections.append(np.take_along_axis(lung, first, axis=0).sum() / max(widest, 1))
    return float(max(sections))


def _missing_hemithorax(sides: Mask, wall: Flags, grid: Grid) -> str | None:
    left, right = (np.count_nonzero(sides == side) for side in (LEFT, RIGHT))
    if min(left, right) >= LESSER_LUNG_SHARE * max(left, right):
        return None
    levels, _, lung = bounding_box(sides == (LEFT if left > right else RIGHT))
    body = bounding_box(wall[levels] | (sides[levels] > 0))[2]
    room = lung.start - body.start if left > right else body.stop - lung.stop
    return _ENDS[2][int(left < right)] if room * grid.spacing_xyz_mm[0] < HEMITHORAX_MM else None
