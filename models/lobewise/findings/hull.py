"""How far a brush may reach: on each level, a polygon drawn around the lungs and the fluid."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.volume.grid import Box

MARGIN = 15  # Voxels of 1 mm. Room for dense lung or fluid that the networks left out.
NOWHERE = -(10**6)
_ANGLES = np.arange(16) * np.pi / 8
# Whole numbers, so that the browser's preview and the worker agree on every voxel.
NORMALS_XY = np.rint(100 * np.transpose([np.cos(_ANGLES), np.sin(_ANGLES)])).astype(np.int32)

Hull = NDArray[np.int32]


def hull_of(outlined: NDArray[np.bool_]) -> Hull:
    """For each level and normal, the most that the normal's product with (x, y) may be."""
    first = outlined.argmax(axis=2)[..., None]
    last = outlined.shape[2] - 1 - outlined[:, :, ::-1].argmax(axis=2)[..., None]
    across, down = NORMALS_XY.T
    rows = np.maximum(first * across, last * across) + np.arange(first.shape[1])[:, None] * down
    levels = np.where(outlined.any(axis=2, keepdims=True), rows + 100 * MARGIN, NOWHERE).max(axis=1)
    return np.asarray(ndimage.maximum_filter1d(levels, 2 * MARGIN + 1, axis=0), np.int32)


def within(hull: Hull, box: Box) -> NDArray[np.bool_]:
    _, y, x = np.ogrid[box]
    inside = np.ones([part.stop - part.start for part in box], bool)
    for (across, down), most in zip(NORMALS_XY, hull[box[0]].T, strict=True):
        inside &= across * x + down * y <= most[:, None, None]
    return inside
