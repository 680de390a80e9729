"""Tidy predicted labels by their connected pieces."""

from collections.abc import Collection

import numpy as np
from scipy import ndimage

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Grid, Mask, bounding_box

MIN_LUNG_ML = 30  # below a newborn's lung
MIN_SHARE_OF_LARGEST = 0.1
# Of its lung. In 357 lobe maps, only two upper or lower lobes held under 5%.
MIN_LOBE_SHARE = {lobe: 0.02 if lobe is Lobe.RIGHT_MIDDLE else 0.04 for lobe in Lobe}


def keep_lungs(sides: Mask, grid: Grid) -> Mask:
    """Drop what a network sees in bowel gas, sinuses or padding: small pieces, and distant ones."""
    pieces, _ = ndimage.label(sides)
    size_ml = np.bincount(pieces.ravel()) * grid.voxel_ml
    size_ml[0] = 0
    kept = size_ml >= max(MIN_LUNG_ML, MIN_SHARE_OF_LARGEST * size_ml.max())
    levels = [box[0] for box in ndimage.find_objects(pieces)]
    for number in np.flatnonzero(kept):  # Lungs lie side by side.
        own, largest = levels[number - 1], levels[size_ml.argmax() - 1]
        kept[number] = largest.start <= (own.start + own.stop) / 2 <= largest.stop
    sides = sides * kept[pieces]
    # With one lung gone, the other bulges across the midline. That bulge is no second lung.
    counts = np.bincount(sides.ravel(), minlength=3)
    for side, other in ((LEFT, RIGHT), (RIGHT, LEFT)):
        if counts[side] < 0.05 * counts[other]:
            sides[sides == side] = other
    return sides


def join_lobes(lobes: Mask, plain: Collection[int]) -> None:
    """Make each lobe one piece, in place. A stray piece goes to the lobe that it touches most.

    An island is dropped. On a side that is not in `plain` view, the scan's edge or fluid may have
    parted a lobe or left only its tip, so large pieces and small lobes stay.
    """
    for side, members in ((LEFT, LEFT_LOBES), (RIGHT, RIGHT_LOBES)):
        whole = side in plain
        sizes = {lobe: np.count_nonzero(lobes == lobe.value) for lobe in members}
        kept = np.zeros(lobes.shape, bool)
        strays = []
        for lobe in (lobe for lobe in members if sizes[lobe]):
            box = bounding_box(lobes == lobe.value, margin=1)
            pieces, _ = ndimage.label(lobes[box] == lobe.value)
            counts = np.bincount(pieces[pieces > 0])
            smallest = MIN_LOBE_SHARE[lobe] * sum(sizes.values()) if whole else 0
            least = max(counts.max() * (1 if whole else MIN_SHARE_OF_LARGEST), smallest)
            kept[box] |= (counts >= least)[pieces]
            for number, inner in enumerate(ndimage.find_objects(pieces), 1):
                if counts[number] < least:
                    near = tuple(slice(max(s.start - 1, 0), s.stop + 1) for s in inner)
                    strays.append((lobes[box][near], kept[box][near], pieces[near] == number))
        while strays:
            left_over = [stray for stray in strays if not _adopt(*stray)]
            if len(left_over) == len(strays):
                break
            strays = left_over
        for labels, _, piece in strays:
            labels[piece] = 0


def _adopt(labels: Mask, kept: np.ndarray, piece: np.ndarray) -> bool:
    touching = labels[ndimage.binary_dilation(piece) & kept]
    if touching.size:
        labels[piece] = Lobe(int(np.bincount(touching).argmax()))
        kept[piece] = True
    return bool(touching.size)
