"""Drop what only looks like a lesion."""

import numpy as np
from scipy import ndimage

from lobewise.segmentation.cavities import SURE, Field
from lobewise.volume.grid import Grid, bounding_box

# Partial volume reaches this far in from the lung's surface, and furthest above the diaphragm.
RIM_ZYX_MM = (5, 1.25, 1.25)
MIN_DEEP_SHARE = 1 / 3
MIN_SURE_ML = 0.05


def drop_specks(lesion: Field, lung: Field, grid: Grid) -> None:
    """Clear, in place, each piece that is a film on the lung's surface or is nowhere sure."""
    found = (lesion > 0.5) & (lung > 0.5)
    if not found.any():
        return
    reach = np.rint(RIM_ZYX_MM / grid.spacing_xyz_mm[::-1]).astype(int)
    box = bounding_box(found, margin=reach.max())
    chance, found = lesion[box], found[box]
    pieces, count = ndimage.label(found)
    deep = found & ndimage.minimum_filter(lung[box] > 0.5, 2 * reach + 1)
    size, deep_size, sure_size = (
        np.bincount(pieces[part], minlength=count + 1)
        for part in (found, deep, deep & (chance > SURE))
    )
    dropped = (deep_size < MIN_DEEP_SHARE * size) | (sure_size * grid.voxel_ml < MIN_SURE_ML)
    chance[found & dropped[pieces]] = 0
