"""Are these whole, plausible lungs?"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.result import Coverage
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.resample import resample_mask

# The lung area on the scan's outermost slice, as a share of the lungs' largest parallel section.
# Cutting 357 whole lungs at every level: 0.05 loses under 0.5% of the volume, 0.7 loses about a
# tenth, and a missing third gave more than 0.76 in 99 cases of 100.
SLIVER_SECTION = 0.05
PARTIAL_SECTION = 0.7
BASES_ONLY_MM = 110
# Those 357 pairs of lungs held 1.5 to 9.1 litres.
PLAUSIBLE_ML = (1200, 10_000)
SMALL_LOBE_SHARE = 0.06  # of its lung; in 99 of 100 of them, even the middle lobe held more
# In 17 real scans of whole lungs, only one lobe, distorted by a tumour, fell below this.
CERTAIN = 0.88

_ABSENT = "It may be resected or collapsed."
_ENDS = (("right side", "left side"), ("front", "back"), ("base", "top"))


def check_coverage(
    lungs: Mask, grid: Grid, scanned: Grid, field: FieldOfView
) -> tuple[Coverage, list[str]]:
    """How much of the lungs, given on an upright grid, lies within the scan."""
    cuts = _cut_sections(lungs, grid, scanned)
    for end, section in _round_cuts(lungs, field.covers(grid)).items():
        cuts[end] = max(cuts[end], section)
    height_mm = np.count_nonzero(lungs.any(axis=(1, 2))) * grid.spacing_xyz_mm[2]
    if cuts["top"] >= PARTIAL_SECTION and height_mm < BASES_ONLY_MM:
        raise DeclinedError(f"the scan shows only the lowest {height_mm:.0f} mm of the lungs")
    ends = " and ".join(end for end, section in cuts.items() if section >= SLIVER_SECTION)
    # The volume beyond a cut grows as the square of its section, so several cuts add as squares.
    if math.hypot(*cuts.values()) >= PARTIAL_SECTION:
        return Coverage.PARTIAL, [f"The scan cuts through the lungs at the {ends}."]
    if ends:
        return Coverage.SLIVER_MISSING, [
            f"A thin part of the lungs lies outside the scan, at the {ends}. "
            "Volumes may be a few percent low."
        ]
    return Coverage.WHOLE, []


def check_anatomy(lobes: Mask, grid: Grid, certainty: Mapping[Lobe, float]) -> list[str]:
    """Warnings about lungs that are wholly in the scan but not as expected."""
    volume_ml = {lobe: np.count_nonzero(lobes == lobe.value) * grid.voxel_ml for lobe in Lobe}
    warnings = []
    for side, members in (("left", LEFT_LOBES), ("right", RIGHT_LOBES)):
        lung_ml = sum(volume_ml[lobe] for lobe in members)
        if not lung_ml:
            warnings.append(f"No {side} lung was found. {_ABSENT}")
            continue
        for lobe in members:
            name = lobe.key.replace("_", " ")
            if not volume_ml[lobe]:
                warnings.append(f"No {name} lobe was found. {_ABSENT}")
            elif volume_ml[lobe] < SMALL_LOBE_SHARE * lung_ml:
                warnings.append(f"The {name} lobe is unusually small. {_ABSENT} Check its mask.")
            elif certainty.get(lobe, 0) < CERTAIN:
                warnings.append(f"The {name} lobe has no clear border. {_ABSENT} Check its mask.")
    total_ml = sum(volume_ml.values())
    if not PLAUSIBLE_ML[0] <= total_ml <= PLAUSIBLE_ML[1]:
        warnings.append(
            f"A lung volume of {total_ml:.0f} ml is implausible for an adult. "
            "Check the masks and the voxel spacing."
        )
    return warnings


def _cut_sections(lungs: Mask, grid: Grid, scanned: Grid) -> dict[str, float]:
    cuts = {end: 0.0 for pair in _ENDS for end in pair}
    for axis_zyx, size in enumerate(scanned.shape_zyx):
        step = scanned.affine[:3, 2 - axis_zyx]
        along = int(np.abs(step).argmax())
        across = tuple(axis for axis in range(3) if axis != 2 - along)
        widest_ml_per_mm = (
            np.count_nonzero(lungs, axis=across).max() * grid.voxel_ml / grid.spacing_xyz_mm[along]
        )
        for index, outward in ((0, -1), (size - 1, 1)):
            box = [slice(None)] * 3
            box[axis_zyx] = slice(index, index + 1)
            face = resample_mask(lungs, grid, scanned.crop(tuple(box)))
            face_ml_per_mm = np.count_nonzero(face) * scanned.voxel_ml / np.linalg.norm(step)
            end = _ENDS[along][int(step[along] * outward > 0)]
            cuts[end] = max(cuts[end], float(face_ml_per_mm / widest_ml_per_mm))
    return cuts


def _round_cuts(lungs: Mask, inside_yx: NDArray[np.bool_]) -> dict[str, float]:
    """The same sections at the rim of the field, each part counted for the end that it faces."""
    cuts = {}
    for axis, ends in ((2, _ENDS[0]), (1, _ENDS[1])):
        widest = np.count_nonzero(lungs, axis=(0, 3 - axis)).max()
        for end, outward in zip(ends, (-1, 1), strict=True):
            rim = inside_yx & ~np.roll(inside_yx, -outward, axis - 1)
            cuts[end] = float(np.count_nonzero(lungs[:, rim]) / widest)
    return cuts
