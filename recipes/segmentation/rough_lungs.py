"""Partial labels for scans that have none: only what a threshold settles beyond doubt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_linear, resample_mask

Flags = NDArray[np.bool_]
WORK_MM = 2.5
FULL = np.ones((3, 3, 3), bool)


@dataclass(frozen=True)
class RoughLungs:
    """On the scan's own grid. Trachea, hila and thin recesses are not `lung`, but at distance 0."""

    lung: Flags
    side: Mask  # of the nearer lung, everywhere
    distance_mm: NDArray[np.float32]  # to the lungs and the air that they open into
    nodules: Flags


def rough_lungs(volume: Volume, lesions: Mask | None = None) -> RoughLungs:
    grid = Grid.from_bounds(*volume.grid.bounds_mm(), WORK_MM)
    hu = resample_averaged(volume.hu, volume.grid, grid)
    air = hu < -450
    if lesions is not None:
        air |= resample_mask(lesions, volume.grid, grid) > 0
    solid = ndimage.binary_closing(air, FULL) | air
    # Vessels tell lung from the air around the patient and in the bowel.
    texture = ndimage.minimum_filter(solid, 3) & (hu > -930)
    body = np.stack([_body(plane) for plane in ~air])
    eroded = ndimage.binary_erosion(solid & body, iterations=5, border_value=1)
    pieces, count = ndimage.label(eroded)
    cores = np.argsort(np.bincount(pieces[texture & eroded], minlength=count + 1))[-2:]
    right, left = sorted(cores, key=lambda core: np.nonzero(pieces == core)[2].mean())
    core = (pieces == left) * np.uint8(LEFT) + (pieces == right) * np.uint8(RIGHT)

    air &= body
    lung = ndimage.binary_dilation(core, iterations=11, mask=air | (core > 0))
    opens = ndimage.binary_dilation(lung, iterations=30, mask=air | lung)
    closed = ndimage.binary_closing(lung, FULL) | lung
    holes = np.stack([ndimage.binary_fill_holes(plane) for plane in closed])
    dense = ndimage.binary_opening((hu > -650) & holes, FULL)
    # The trachea's wall is too thin to hold the lung back, so it is taken out slice by slice.
    (_, y, left_x), (_, _, right_x) = np.nonzero(core == LEFT), np.nonzero(core == RIGHT)
    middle_x = round((np.percentile(left_x, 2) + np.percentile(right_x, 98)) / 2)
    central = np.s_[:, round(y.mean()) - 20 : round(y.mean()) + 12, middle_x - 13 : middle_x + 12]
    closed[central] &= ~_airways(hu[central])
    nearest = ndimage.distance_transform_edt(core == 0, return_distances=False, return_indices=True)
    distance = ndimage.distance_transform_edt(~(opens | holes), WORK_MM).astype(np.float32)

    def fine(mask: NDArray[np.generic]) -> Mask:
        return resample_mask(mask.astype(np.uint8), grid, volume.grid)

    inside = resample_linear(closed.astype(np.float32), grid, volume.grid, fill=0)
    return RoughLungs(
        lung=(inside > 0.85) | ((inside > 0.1) & (volume.hu < -500)),
        side=fine(core[tuple(nearest)]),
        distance_mm=resample_linear(distance, grid, volume.grid, fill=1000),
        nodules=fine(ndimage.binary_dilation(dense, iterations=2)) > 0,
    )


def _airways(central_hu: NDArray[np.float32]) -> Flags:
    """Air that, within its slice, does not reach out of the middle of the chest."""
    in_plane = np.zeros((3, 3, 3), bool)
    in_plane[1] = ndimage.generate_binary_structure(2, 1)
    pieces, _ = ndimage.label(central_hu < -780, in_plane)
    rim = np.concatenate([pieces[:, [0, -1]].ravel(), pieces[..., [0, -1]].ravel(), [0]])
    wide = ndimage.binary_opening(~np.isin(pieces, rim) & (central_hu < -850), np.ones((1, 2, 2)))
    return ndimage.binary_dilation(wide, FULL)


def _body(tissue: Flags) -> Flags:
    """Tissue with its holes filled. A field of view may cut the chest wall at either side."""
    walled = np.pad(ndimage.binary_opening(tissue), ((0, 0), (1, 1)))
    for column, edge in ((0, 1), (-1, -2)):
        rows = np.flatnonzero(walled[:, edge])
        if len(rows):
            walled[rows[0] : rows[-1], column] = True
    return ndimage.binary_fill_holes(walled)[:, 1:-1]
