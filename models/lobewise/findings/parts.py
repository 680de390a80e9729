"""The lobes and the pleura as one label map, in which a reader's changes are made."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from lobewise.report.anatomy import FLUID, LEFT_LOBES, RIGHT_LOBES, Lobe, Pleura
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask

# After the lobes' labels and the fluid's. LUNG is lung that has yet to be given its lobe.
LUNG, AIR = 7, 8
# Dense consolidation that the lung network missed lies beside the lung that it found.
REACH_MM = 30


def parts_of(segmentation: Segmentation) -> Mask:
    parts = segmentation.lobes.copy()
    if segmentation.pleura is not None:
        parts[segmentation.pleura == Pleura.FLUID.value] = FLUID
        parts[segmentation.pleura == Pleura.AIR.value] = AIR
    return parts


def with_parts(segmentation: Segmentation, parts: Mask, lesions: Mask) -> Segmentation:
    """New lung joins the nearest lobe of its side, and new fluid the cavity that it lies in."""
    lobes = parts * (parts < FLUID)
    new = np.argwhere(parts == LUNG)
    left = _on_the_left(segmentation, new)
    for points, side in ((new[left], LEFT_LOBES), (new[~left], RIGHT_LOBES)):
        found = nearest_lobes(lobes, points, np.inf, side)
        lobes[tuple(points.T)] = np.where(found, found, side[-1].value)
    changed = replace(segmentation, lobes=lobes, lesions=lesions * (lobes != 0))
    if segmentation.pleura is None or segmentation.pleura_left is None:
        return changed
    pleura = (parts == FLUID) * np.uint8(Pleura.FLUID) + (parts == AIR) * np.uint8(Pleura.AIR)
    pleura_left = segmentation.pleura_left & (pleura != 0)
    new = np.argwhere((pleura != 0) & (segmentation.pleura == 0))
    pleura_left[tuple(new.T)] = _on_the_left(segmentation, new)
    return replace(changed, pleura=pleura, pleura_left=pleura_left)


def _on_the_left(segmentation: Segmentation, points_zyx: NDArray[np.intp]) -> NDArray[np.bool_]:
    """By what a point was, or else by the lung beside it, or else by the middle of the lungs."""
    if not len(points_zyx):
        return np.zeros(0, bool)
    at = tuple(points_zyx.T)
    lobe = segmentation.lobes[at]
    lobe[lobe == 0] = nearest_lobes(segmentation.lobes, points_zyx[lobe == 0], REACH_MM)
    columns = np.flatnonzero(segmentation.lobes.any(axis=(0, 1)))
    beyond_the_middle = points_zyx[:, 2] > (columns[0] + columns[-1]) / 2
    left = np.where(lobe, np.isin(lobe, LEFT_LOBES), beyond_the_middle)
    if segmentation.pleura is None or segmentation.pleura_left is None:
        return left
    return np.where(segmentation.pleura[at], segmentation.pleura_left[at], left)


def nearest_lobes(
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
