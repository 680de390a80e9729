"""Take a lobe out of a scan, and let the rest of its lung spread into the space."""

import numpy as np
from scipy import ndimage

from lobewise.anatomy import LEFT_LOBES, Lobe
from lobewise.segmentation.tasks import LOBES
from lobewise.volume.grid import Mask, bounding_box
from lobewise.volume.model import Volume
from recipes.segmentation.folders import codes

CHEST_WALL_HU = 30


def lobectomy(scan: Volume, labels: Mask, lobe: Lobe, stiffness_mm: float) -> tuple[Volume, Mask]:
    """A soft lung fills its cavity, but in streaks. A stiff one keeps its texture."""
    name = "left lung" if lobe in LEFT_LOBES else "right lung"
    side = np.isin(labels, (*LOBES.groups[name], codes(LOBES)[name]))
    box = bounding_box(side, margin=4)
    cavity = side[box]
    kept = ndimage.binary_opening(cavity & (labels[box] != lobe), iterations=2)

    # The cavity's wall draws the nearest remaining lung to itself, and the inside follows smoothly.
    wall = (cavity & ~ndimage.binary_erosion(cavity)).astype(np.float32)
    here = np.indices(cavity.shape, np.float32)
    nearest = ndimage.distance_transform_edt(~kept, return_distances=False, return_indices=True)
    sigma = stiffness_mm / scan.grid.spacing_xyz_mm[::-1]
    pull = [ndimage.gaussian_filter(offset * wall, sigma) for offset in nearest - here]
    source = here + 1.3 * np.stack(pull) / ndimage.gaussian_filter(wall, sigma).clip(1e-9)

    hu, operated = scan.hu.copy(), labels.copy()
    lung_hu = np.where(kept, scan.hu[box], CHEST_WALL_HU)
    hu[box][cavity] = ndimage.map_coordinates(lung_hu, source[:, cavity], order=1)
    operated[box][cavity] = ndimage.map_coordinates(labels[box] * kept, source[:, cavity], order=0)
    return Volume(hu, scan.grid), operated
