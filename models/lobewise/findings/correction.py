"""Put a reader's lesion mask in the place of the network's."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lesion, Lobe
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.resample import resample_mask

# Dense consolidation that the lung network missed lies beside the lung that it found.
REACH_MM = 30
MAX_STRAY_SHARE = 0.1


def replace_lesions(segmentation: Segmentation, mask: Mask, grid: Grid) -> Segmentation:
    """The segmentation with this lesion mask, which may be on any grid in the scan's space.

    What the reader marks beside the lungs becomes part of the nearest lobe, and is no longer
    fluid or free air.
    """
    chest = segmentation.image.grid
    lesions, lobes = resample_mask(mask, grid, chest), segmentation.lobes.copy()
    outside = np.argwhere((lesions != 0) & (lobes == 0))
    lobes[tuple(outside.T)] = _nearest_lobes(lobes, outside, REACH_MM)
    pleura = segmentation.pleura
    if pleura is not None and segmentation.pleura_left is not None:
        # What was taken for fluid is lung of that side, however far the aerated lung has shrunk.
        taken = outside[pleura[tuple(outside.T)] != 0]
        left = segmentation.pleura_left[tuple(taken.T)]
        for points, side in ((taken[left], LEFT_LOBES), (taken[~left], RIGHT_LOBES)):
            found = _nearest_lobes(segmentation.lobes, points, np.inf, side)
            lobes[tuple(points.T)] = np.where(found, found, side[-1].value)
        pleura = pleura * (lobes == 0)
    lesions[lobes == 0] = 0

    # Measured on the mask's own grid, where resampling cannot pass for a loss.
    in_lung = resample_mask((lobes != 0).view(np.uint8), chest, grid)
    marked = np.count_nonzero(mask)
    stray = marked - np.count_nonzero(mask * in_lung)
    warnings = list(segmentation.warnings)
    if stray > MAX_STRAY_SHARE * marked:
        raise DeclinedError(
            f"{stray / marked:.0%} of the lesion mask lies far outside the lungs. "
            "Does it belong to this series?"
        )
    if stray > marked / 50:
        warnings.append(f"{stray / marked:.0%} of the mask lay outside the lungs and was left out.")

    # A mask with one label outlines the lesions, and does not say that none is consolidation.
    dense = Lesion.CONSOLIDATION.value
    if not (mask == dense).any():
        restored = (lesions != 0) & (segmentation.lesions == dense)
        lesions[restored] = dense
        if restored.any():
            warnings.append("The mask has one label, so the network's consolidation was kept.")
    return replace(
        segmentation, lobes=lobes, lesions=lesions, pleura=pleura, warnings=tuple(warnings)
    )


def _nearest_lobes(
    lobes: Mask,
    points_zyx: NDArray[np.intp],
    reach_mm: float,
    among: tuple[Lobe, ...] = tuple(Lobe),
) -> Mask:
    """The label of the lobe nearest to each point, or 0 if none is within reach."""
    found = np.zeros(len(points_zyx), np.uint8)
    if len(points_zyx):
        lung = 2 * np.argwhere(np.isin(lobes[::2, ::2, ::2], [lobe.value for lobe in among]))
        tree = KDTree(lung, balanced_tree=False, compact_nodes=False)
        distance, nearest = tree.query(points_zyx, distance_upper_bound=reach_mm, eps=0.1)
        near = np.isfinite(distance)
        found[near] = lobes[tuple(lung[nearest[near]].T)]
    return found
