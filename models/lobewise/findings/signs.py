"""The signs that masks can measure. Only visible lesions count, never specks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lobewise.findings.depth import STEP, Depths
from lobewise.findings.lesions import VISIBLE_ML, Piece
from lobewise.findings.levels import areas
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lesion, Lobe
from lobewise.report.measurements import Burden
from lobewise.report.model import Lobes, SeparateLesion
from lobewise.report.signs import Value
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask

PERIPHERY_MM = 30  # Schuster 2021: within 3 cm of costal pleura.
# That rim holds about two thirds of a lung, so lesions spread evenly must come out as mixed.
PERIPHERAL_MIN_SHARE = 0.8
CENTRAL_MAX_SHARE = 0.4
BASAL_MIN_SHARE = 2 / 3
EXTENT_PERCENT = (10, 25)
# Healthy lungs hold scars and nodules up to this. The share is for a child's small lobes.
INVOLVED_ML, INVOLVED_SHARE = 2.0, 0.01


def inner_voxels(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The voxels whose neighbours 2 mm away, along every axis, are in the mask too.

    A class without any is only the blurred rim of the other class, or a vessel within it.
    """
    inner = np.zeros_like(mask)
    core = inner[2:-2, 2:-2, 2:-2]
    core[...] = mask[2:-2, 2:-2, 2:-2]
    for axis in range(3):
        for shifted in (slice(None, -4), slice(4, None)):
            core &= mask[tuple(shifted if other == axis else slice(2, -2) for other in range(3))]
    return inner


def pattern_signs(
    pieces: Sequence[Piece],
    lesions: Sequence[SeparateLesion],
    inner: dict[Lesion, NDArray[np.bool_]],
) -> dict[str, Value]:
    """Which of the two opacities there are, in which shapes, and which prevails."""
    shapes: dict[Lesion, set[bool]] = {kind: set() for kind in Lesion}
    for piece, lesion in zip(pieces, lesions, strict=True):
        main = _prevailing(lesion.ground_glass_ml, lesion.consolidation_ml)
        shapes[main].add(lesion.rounded)
        (other,) = set(Lesion) - {main}
        # The inner voxels of a ball of 8 mm fill about a fifth of it.
        if np.count_nonzero(inner[other][piece.box] & piece.inside) >= 1000 * VISIBLE_ML / 5:
            shapes[other].add(lesion.rounded)

    signs: dict[str, Value] = {"rounded_lesions": any(lesion.rounded for lesion in lesions)}
    for kind, rounded in shapes.items():
        name = kind.name.lower()
        signs[name] = bool(rounded)
        signs[f"rounded_{name}"] = True in rounded
        signs[f"non_rounded_{name}"] = False in rounded
    prevailing = _prevailing(
        sum(lesion.ground_glass_ml for lesion in lesions),
        sum(lesion.consolidation_ml for lesion in lesions),
    )
    return signs | {"predominant_pattern": prevailing.name.lower() if lesions else "none"}


def _prevailing(ground_glass_ml: float, consolidation_ml: float) -> Lesion:
    return Lesion.GROUND_GLASS if ground_glass_ml >= consolidation_ml else Lesion.CONSOLIDATION


def involved_lobes(lobes_ml: NDArray[np.float64], segmentation: Segmentation) -> set[Lobe]:
    """`lobes_ml` has a row for each visible lesion, with its volume in each lobe."""
    sampled = np.bincount(segmentation.lobes[::2, ::2, ::2].ravel(), minlength=len(Lobe) + 1)[1:]
    volumes_ml = 8 * sampled * segmentation.image.grid.voxel_ml
    least_ml = np.clip(INVOLVED_SHARE * volumes_ml, VISIBLE_ML, INVOLVED_ML)
    held_ml = lobes_ml.sum(axis=0)
    for lesion_ml in lobes_ml:  # A lesion across a fissure counts whole where most of it lies.
        held_ml[lesion_ml.argmax()] = max(held_ml[lesion_ml.argmax()], lesion_ml.sum())
    return {lobe for lobe in Lobe if held_ml[lobe - 1] >= least_ml[lobe - 1]}


def location_signs(involved: set[Lobe], lobes: Lobes) -> dict[str, Value]:
    """The lobes and sides that hold lesions."""
    present = {lobe for lobe, burden in lobes.items() if burden.volume_ml}
    signs: dict[str, Value] = {f"{lobe.key}_involved": lobe in involved for lobe in Lobe}
    signs["bilateral"] = not (involved.isdisjoint(LEFT_LOBES) or involved.isdisjoint(RIGHT_LOBES))
    # When every lobe that surgery left is involved, the reader must say whether that is diffuse.
    signs["diffuse"] = None if involved == present != set(Lobe) else involved == set(Lobe)
    return signs


def distribution(depths: Depths) -> tuple[str, str | None]:
    """Peripheral, central or mixed, with the evidence."""
    if not depths.depth_mm.size:
        return "none", None
    share = float(np.mean(depths.depth_mm <= PERIPHERY_MM))
    evidence = f"{share:.0%} of the lesion volume lies within 3 cm of the costal pleura."
    if share >= PERIPHERAL_MIN_SHARE:
        return "peripheral", evidence
    return "central" if share <= CENTRAL_MAX_SHARE else "mixed", evidence


def basal_predominance(lobes: Mask, depths: Depths) -> tuple[bool, str | None]:
    """Whether the lower half of the lungs, by volume, holds twice as much lesion as the upper."""
    if not depths.depth_mm.size:
        return False, None
    below = np.cumsum(areas(lobes[::STEP]))
    middle = STEP * np.searchsorted(below, below[-1] / 2)
    share = float(np.mean(depths.index_zyx[:, 0] < middle))
    return share >= BASAL_MIN_SHARE, f"{share:.0%} of the lesion volume lies in the lower half."


def extent(lungs: Burden, any_visible: bool) -> str | None:
    """Schuster's four levels. The paper gives no limits, so these are ours."""
    if lungs.lesion_percent is None:
        return None
    if not any_visible:
        return "none"
    if lungs.lesion_percent < EXTENT_PERCENT[0]:
        return "low"
    return "moderate" if lungs.lesion_percent <= EXTENT_PERCENT[1] else "high"
