"""Take part of a lung out of a scan, and let the rest spread into the space."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.tasks import LOBES
from lobewise.training.fields import Random
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from recipes.segmentation.folders import codes

Region = NDArray[np.bool_]

CHEST_WALL_HU = 30
COARSE = 3  # the warp is smooth, so it is worked out on every third voxel
# Our choice of how often each lobe goes: upper lobes most, and the middle lobe least.
REMOVED = {"left lung": (0.55, 0.45), "right lung": (0.48, 0.08, 0.44)}


def operate(scan: Volume, labels: Mask, random: Random, sham: bool = False) -> tuple[Volume, Mask]:
    """Take a lobe out of each lung that has all of its own, since training sees a lung at a time.

    A `sham` takes out as much but leaves every lobe, so that stretched lung is no sign of a
    missing lobe.
    """
    hu, labels = scan.hu.copy(), labels.copy()
    for (name, chances), members in zip(REMOVED.items(), (LEFT_LOBES, RIGHT_LOBES), strict=True):
        if all(lobe in labels for lobe in members):
            side = np.isin(labels, (*members, codes(LOBES)[name]))
            box = bounding_box(side, margin=4)
            lung = labels[box] * side[box]
            gone = _wedge(lung, random) if sham else lung == random.choice(members, p=chances)
            kept = lung * ndimage.binary_opening(side[box] & ~gone, iterations=2)
            sigma = random.uniform(18, 32) / scan.grid.spacing_xyz_mm[::-1]
            source = _spread(kept, side[box], sigma, random)
            lung_hu = np.where(kept, hu[box], CHEST_WALL_HU)
            hu[box][side[box]] = ndimage.map_coordinates(lung_hu, source, order=1, mode="nearest")
            labels[box][side[box]] = ndimage.map_coordinates(kept, source, order=0)
    # The chest closes in on what is left, and the diaphragm most.
    spacing = scan.grid.spacing_xyz_mm * random.uniform((0.87, 0.87, 0.8), (1, 1, 0.97))
    return Volume(hu, Grid.from_spacing(hu.shape, spacing)), labels


def _wedge(lung: Mask, random: Random) -> Region:
    """About a third of the lung, beyond a plane that spares half of each lobe."""
    voxels, labels = np.argwhere(lung)[::50], lung[lung > 0][::50]
    for share in np.linspace(0.45, 0, 200):
        normal = random.normal(0, (1, 1, 0.3))
        edge = np.quantile(voxels @ normal, 1 - share)
        beyond = voxels @ normal > edge
        if all(beyond[labels == lobe].mean() < 0.5 for lobe in Lobe if lobe in labels):
            break
    return np.tensordot(normal, np.indices(lung.shape), 1) > edge


def _spread(kept: Mask, cavity: Region, sigma: np.ndarray, random: Random) -> np.ndarray:
    """Where in `kept` each voxel of the cavity comes from: an even stretch, then a smooth warp."""
    every = (slice(None, None, COARSE),) * 3
    before, after = (COARSE * np.argwhere(mask[every]).T for mask in (kept, cavity))
    # The least movement that gives one cloud of points the other's covariance, after a turn.
    root = linalg.sqrtm(np.cov(after))
    turn = Rotation.from_rotvec(random.normal(0, (6, 6, 14)), degrees=True).as_matrix()
    stretch = (
        linalg.inv(root) @ linalg.sqrtm(root @ np.cov(before) @ root) @ turn @ linalg.inv(root)
    )
    shift = before.mean(1) - stretch @ after.mean(1)
    stretched = ndimage.affine_transform(
        kept, COARSE * stretch, shift, cavity[every].shape, order=0
    )
    pull = torch.from_numpy(COARSE * _pull(stretched, cavity[every], sigma / COARSE, random))
    fine = F.interpolate(pull.float()[None], cavity.shape, mode="trilinear")[0].numpy()
    return stretch @ (np.argwhere(cavity).T + fine[:, cavity]) + shift[:, None]


def _pull(lung: Mask, cavity: Region, sigma: np.ndarray, random: Random) -> np.ndarray:
    """The cavity's wall draws the lung's surface to itself, and the inside follows.

    Of two lobes either may take most of the space, so each gets a random head start.
    """
    surface = lung * ~ndimage.binary_erosion(lung)
    offsets, costs = [], []
    for lobe in (lobe for lobe in Lobe if lobe in surface):
        distance, nearest = ndimage.distance_transform_edt(surface != lobe, return_indices=True)
        offsets.append(nearest - np.indices(lung.shape))
        costs.append(distance * random.lognormal(0, 0.7))
    wall = (cavity & ~ndimage.binary_erosion(cavity)).astype(np.float32)
    offset = np.choose(np.argmin(costs, axis=0), offsets) * wall
    pull = ndimage.gaussian_filter(offset, sigma, axes=(1, 2, 3))
    return random.uniform(1, 1.5) * pull / ndimage.gaussian_filter(wall, sigma).clip(1e-9)
