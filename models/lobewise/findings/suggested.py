"""Halo, intralobular reticulation and subpleural bands, estimated from the image.

These are rules drawn from each sign's definition. No labelled scans were at hand to validate
them, so they only ever suggest. All sizes assume the upright 1 mm grid.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.findings.depth import STEP, Depths
from lobewise.findings.lesions import Piece, split_pieces
from lobewise.findings.levels import areas, largest_levels
from lobewise.report.anatomy import Lesion
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import bounding_box

HALO_CORE_ML = (0.11, 34)  # Balls of 6 mm and of 4 cm.
HALO_LESION_MAX_ML = 150
HALO_MIN_CORE_SHARE = 0.04  # Less is a dense spot in widespread ground glass.
HALO_MIN_RING_SHARE = 0.75

RETICULATION_MAX_THICKNESS_MM = 3
RETICULATION_MIN_AREA_MM2 = 200
RETICULATION_MIN_CONTRAST_HU = 20
RETICULATION_CELL_MM2 = (3, 100)
RETICULATION_PATCH_RADIUS_MM = 15
RETICULATION_MIN_CELLS = 8
RETICULATION_SLICES = 6

BAND_DEPTH_MM = (3, 20)
BAND_MIN_CONTRAST_HU = 150
AERATED_MAX_HU = -600
BAND_MIN_LENGTH_MM = 20
BAND_MIN_HEIGHT_MM = 8


@dataclass(frozen=True, eq=False)
class Suggestion:
    """`present` is None where the images cannot tell. The voxels are those of the best evidence."""

    present: bool | None
    evidence: str
    index_zyx: NDArray[np.intp] | None = None


def suggest_halo(segmentation: Segmentation, lesions: list[Piece]) -> Suggestion:
    """Ground glass all around a nodule or mass of consolidation."""
    best: tuple[float, float, Piece] | None = None
    for lesion in lesions:
        lesion_ml = np.count_nonzero(lesion.inside) / 1000
        if lesion_ml > HALO_LESION_MAX_ML:
            continue
        dense = lesion.inside & (segmentation.lesions[lesion.box] == Lesion.CONSOLIDATION.value)
        # The largest dense part only, without the vessels that run through the ground glass.
        for inner in split_pieces(_open(dense), 1000 * HALO_CORE_ML[0])[:1]:
            core = inner.within(lesion.box)
            core_ml = int(core.inside.sum()) / 1000
            if HALO_MIN_CORE_SHARE * lesion_ml <= core_ml <= HALO_CORE_ML[1]:
                share = _ring_share(core, segmentation)
                if best is None or share > best[0]:
                    best = share, core_ml, core
    if best is None:
        return Suggestion(False, "No focal lesion has a dense core of 6 to 40 mm.")
    share, core_ml, core = best
    diameter_mm = 10 * (6 * core_ml / np.pi) ** (1 / 3)
    return Suggestion(
        share >= HALO_MIN_RING_SHARE,
        f"Ground glass fills {share:.0%} of the lung around a dense core of {diameter_mm:.0f} mm; "
        f"a halo needs {HALO_MIN_RING_SHARE:.0%}.",
        core.indices_zyx(),
    )


def _open(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Without the parts thinner than 5 mm."""
    if np.count_nonzero(mask) < 1000 * HALO_CORE_ML[0]:
        return np.zeros_like(mask)
    return ndimage.binary_opening(mask, iterations=2)


def _ring_share(core: Piece, segmentation: Segmentation) -> float:
    """The share of ground glass in the lung 2 to 4 mm from a core, past its blurred edge."""
    box = tuple(slice(max(part.start - 4, 0), part.stop + 4) for part in core.box)
    lung = segmentation.lobes[box] != 0
    placed = np.zeros(lung.shape, bool)
    offsets = [part.start - outer.start for part, outer in zip(core.box, box, strict=True)]
    placed[tuple((np.argwhere(core.inside) + offsets).T)] = True
    distance_mm = ndimage.distance_transform_edt(~placed)
    ring = segmentation.lesions[box][lung & (distance_mm > 2) & (distance_mm <= 4)]
    return float(np.mean(ring == Lesion.GROUND_GLASS.value)) if ring.size else 0.0


def suggest_reticulation(
    segmentation: Segmentation, inner_glass: NDArray[np.bool_], slice_thickness_mm: float
) -> Suggestion:
    """A mesh of fine bright lines within ground glass, on the slices that hold most of it."""
    area_mm2 = areas(inner_glass)
    if area_mm2.max() < RETICULATION_MIN_AREA_MM2:
        return Suggestion(False, "No slice holds 2 cm² of ground glass in which to see a mesh.")
    if slice_thickness_mm > RETICULATION_MAX_THICKNESS_MM:
        return Suggestion(None, f"Slices of {slice_thickness_mm:.3g} mm blur fine lines away.")

    levels = largest_levels(area_mm2, RETICULATION_SLICES, 10, RETICULATION_MIN_AREA_MM2)
    meshes = [_densest_patch(_cells(_fine_lines(segmentation, z), inner_glass[z])) for z in levels]
    z, cells_yx = max(zip(levels, meshes, strict=True), key=lambda pair: len(pair[1]))
    if not len(cells_yx):
        return Suggestion(False, "No fine lines close into a mesh within the ground glass.")
    return Suggestion(
        len(cells_yx) >= RETICULATION_MIN_CELLS,
        f"Closed cells of fine lines within 3 cm of ground glass: {len(cells_yx)}; "
        f"a mesh needs {RETICULATION_MIN_CELLS}.",
        np.insert(cells_yx, 0, z, axis=1),
    )


def _cells(lines: NDArray[np.bool_], region: NDArray[np.bool_]) -> NDArray[np.intp]:
    """One pixel of each small area that the lines enclose within a region."""
    labels, _ = ndimage.label(~lines)
    found, first, area_mm2 = np.unique(labels, return_index=True, return_counts=True)
    small = (area_mm2 >= RETICULATION_CELL_MM2[0]) & (area_mm2 <= RETICULATION_CELL_MM2[1])
    kept = first[small & (found > 0) & region.ravel()[first]]
    return np.transpose(np.unravel_index(kept, labels.shape))


def _densest_patch(points_yx: NDArray[np.intp]) -> NDArray[np.intp]:
    if not len(points_yx):
        return points_yx
    near = np.linalg.norm(points_yx[:, None] - points_yx, axis=2) <= RETICULATION_PATCH_RADIUS_MM
    return points_yx[near[near.sum(axis=1).argmax()]]


def _fine_lines(segmentation: Segmentation, z: int) -> NDArray[np.bool_]:
    """The pixels of one slice on ridges about 1 mm wide that stand out from the noise."""
    lung = segmentation.lobes[z] != 0
    box = bounding_box(lung, margin=10)
    hu = segmentation.image.hu[z][box].astype(np.float32)
    yy, xx, xy = (ndimage.gaussian_filter(hu, 1, order) for order in ((2, 0), (0, 2), (1, 1)))
    # The Hessian's lower eigenvalue, negated: how sharply the image falls away across a line.
    across = np.hypot((yy - xx) / 2, xy) - (yy + xx) / 2

    # Muscle and blood are even, so their curvature is noise.
    even = ~lung[box] & (np.abs(ndimage.uniform_filter(hu, 5) - 40) < 60)
    noise = np.median(np.abs(yy[even])) / 0.6745 if even.any() else 0.0
    lines = np.zeros(lung.shape, bool)
    lines[box] = across > max(RETICULATION_MIN_CONTRAST_HU, 3 * noise)
    return lines


def suggest_band(segmentation: Segmentation, depths: Depths) -> Suggestion:
    """A thin dense sheet that runs along the chest wall, with aerated lung on both sides."""
    hu = segmentation.image.hu
    near = (depths.depth_mm >= BAND_DEPTH_MM[0]) & (depths.depth_mm <= BAND_DEPTH_MM[1])
    z, y, x = depths.index_zyx[near].T
    outward_y, outward_x = depths.outward_yx[near].T

    def clearest(side: int) -> NDArray[np.float32]:
        """The lowest attenuation 3 to 7 mm towards the wall, or away from it."""
        steps = side * np.array([[3], [5], [7]], np.float32)
        rows = np.rint(y + steps * outward_y).astype(int).clip(0, hu.shape[1] - 2)
        columns = np.rint(x + steps * outward_x).astype(int).clip(0, hu.shape[2] - 2)
        return _patch_mean(hu, z, rows, columns).min(axis=0)

    centre = _patch_mean(hu, z, y.clip(0, hu.shape[1] - 2), x.clip(0, hu.shape[2] - 2))
    beside = np.maximum(clearest(1), clearest(-1))
    on_ridge = (centre - beside >= BAND_MIN_CONTRAST_HU) & (beside <= AERATED_MAX_HU)
    ridges = np.zeros(segmentation.lobes[::STEP, ::STEP, ::STEP].shape, bool)
    ridges[z[on_ridge] // STEP, y[on_ridge] // STEP, x[on_ridge] // STEP] = True

    length_mm, level, line = _longest_sheet(ridges)
    if line is None:
        return Suggestion(False, "No thin opacity runs along the chest wall.")
    return Suggestion(
        length_mm >= BAND_MIN_LENGTH_MM,
        f"A thin opacity runs {length_mm:.0f} mm along the chest wall; "
        f"a line needs {BAND_MIN_LENGTH_MM} mm.",
        STEP * np.insert(line, 0, level, axis=1),
    )


def _patch_mean(
    hu: NDArray[np.int16] | NDArray[np.float32],
    z: NDArray[np.intp],
    y: NDArray[np.intp],
    x: NDArray[np.intp],
) -> NDArray[np.float32]:
    patch = [hu[z, y + dy, x + dx] for dy in (0, 1) for dx in (0, 1)]
    return np.mean(patch, axis=0, dtype=np.float32)


def _longest_sheet(ridges: NDArray[np.bool_]) -> tuple[float, int, NDArray[np.intp] | None]:
    """The length, level and pixels of the longest axial line that goes on above and below."""
    reach = BAND_MIN_HEIGHT_MM // (2 * STEP)
    longest: tuple[float, int, NDArray[np.intp] | None] = 0.0, 0, None
    for z in np.flatnonzero(ridges[reach:-reach].any(axis=(1, 2))) + reach:
        labels, _ = ndimage.label(ridges[z], np.ones((3, 3)))
        for label in np.flatnonzero(np.bincount(labels[ridges[z]]) >= 5):
            line = np.argwhere(labels == label)
            length_mm = STEP * float(np.hypot(*np.ptp(line, axis=0)))
            if length_mm > longest[0] and all(
                _share_near(line, ridges[other]) >= 0.7 for other in (z - reach, z + reach)
            ):
                longest = length_mm, int(z), line
    return longest


def _share_near(pixels_yx: NDArray[np.intp], mask: NDArray[np.bool_]) -> float:
    return float(ndimage.maximum_filter(mask, 3)[tuple(pixels_yx.T)].mean())
