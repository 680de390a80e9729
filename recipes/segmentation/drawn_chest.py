"""Draw a CT for a real lobe map: vessel trees within each lobe, and faint, broken fissures."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage, special

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.tasks import LOBES
from lobewise.training.fields import Random, smooth_noise
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear
from recipes.segmentation.vessels import draw_tubes, grow_tree

Field = NDArray[np.float32]
VOXEL_MM = LOBES.spacing_xyz_mm[0]
SMOOTH_MM = 2.8


def draw_chest(lobes: Mask, source: Grid, seed: int) -> tuple[Volume, Mask]:
    random = np.random.default_rng(seed)
    torch.manual_seed(seed)
    lobes = np.pad(_sometimes_one_lung(lobes, random), 3)
    source = Grid.from_spacing(lobes.shape, source.spacing_xyz_mm)
    grid = Grid.from_bounds(*source.bounds_mm(), VOXEL_MM)
    labels, lung, fissure_mm = _smooth_lobes(lobes, source, grid)

    def noise(scale_mm: float) -> Field:
        return smooth_noise(torch.from_numpy(lung)[None, None], scale_mm, [VOXEL_MM] * 3)[
            0, 0
        ].numpy()

    air_hu = random.triangular(-940, -880, -720)
    hu = air_hu + random.normal(0, random.uniform(0, 14), 6).astype(np.float32)[labels]
    gravity = np.linspace(-0.5, 0.5, labels.shape[1], dtype=np.float32)[:, None]
    hu += gravity * random.uniform(0, 0.8) * (air_hu + 950)
    for scale_mm, most_hu in ((50, 20), (12, 14), (4, 18)):
        hu += noise(scale_mm) * random.uniform(0, most_hu)

    # Fissures fade, and are often incomplete; the horizontal one most of all.
    contrast_hu = 0 if random.random() < 0.07 else np.exp(random.uniform(np.log(30), np.log(170)))
    complete = special.expit(3 * (noise(random.uniform(20, 60)) + random.uniform(0, 2)))
    fissure = np.exp(-0.5 * (fissure_mm / random.uniform(0.7, 1.15)) ** 2)
    near_lower = ndimage.maximum_filter(np.isin(labels, (Lobe.LEFT_LOWER, Lobe.RIGHT_LOWER)), 5)
    fissure *= np.where(near_lower, 1, random.uniform(0.3, 1.1)).astype(np.float32)
    hu += contrast_hu * fissure * complete * (1 + 0.25 * noise(6))
    hu -= random.uniform(0, 20) * np.exp(-0.5 * (fissure_mm / 3) ** 2)
    # Scars and accessory fissures are plates too, but part no lobes.
    plates = np.exp(-((noise(70) / 0.035) ** 2)) * special.expit(
        8 * (noise(40) - random.uniform(1, 2.2))
    )
    hu += random.uniform(30, 250) * plates

    blood, airway = _vessels(labels, lung, fissure_mm, random)
    hu += np.maximum(blood, special.expit((0.5 - lung) * 28)) * (random.uniform(0, 120) - hu)
    hu += airway * (-980 - hu)
    grain = random.standard_normal(hu.shape, np.float32)
    return Volume((hu + grain * random.uniform(4, 28)).astype(np.float32), grid), labels


def _sometimes_one_lung(lobes: Mask, random: Random) -> Mask:
    chance, members = random.random(), (LEFT_LOBES, RIGHT_LOBES)[random.integers(2)]
    return lobes * ~np.isin(lobes, members) if chance < 0.03 else lobes


def _smooth_lobes(lobes: Mask, source: Grid, grid: Grid) -> tuple[Mask, Field, Field]:
    """Labels without steps, the blurred lung, and the distance to the nearest fissure."""
    sigma = SMOOTH_MM / source.spacing_xyz_mm[::-1]
    labels = np.zeros(grid.shape_zyx, np.uint8)
    first, second, lung = np.zeros((3, *grid.shape_zyx), np.float32)
    for lobe in Lobe:
        share = ndimage.gaussian_filter((lobes == lobe).astype(np.float32), sigma, truncate=3)
        share = resample_linear(share, source, grid, fill=0)
        labels[share > first] = lobe
        second, first = np.maximum(second, np.minimum(first, share)), np.maximum(first, share)
        lung += share
    lead = ((first - second) / (first + second + 1e-6)).clip(0, 0.995)
    fissure_mm = special.erfinv(lead) * np.float32(np.sqrt(2) * SMOOTH_MM)
    return labels * (lung > 0.5), lung, fissure_mm


def _vessels(labels: Mask, lung: Field, fissure_mm: Field, random: Random) -> tuple[Field, Field]:
    """The share of each voxel that is blood or bronchial wall, and that is airway."""
    blood, airway = np.zeros((2, *labels.shape), np.float32)
    served = (lung > 0.8) & (fissure_mm > random.uniform(1, 4.5))
    tips_per_voxel = random.uniform(1.2, 3) * VOXEL_MM**3 / 1000
    tip_mm = random.uniform(0.26, 0.48)
    for members, inward in ((LEFT_LOBES, -1), (RIGHT_LOBES, 1)):
        side = np.argwhere(np.isin(labels, members))
        if not len(side):
            continue
        hilum = side.mean(0) + (0.25, 0, 1.5 * inward) * side.std(0) + random.normal(0, 3, 3)
        for lobe in members:
            voxels = np.argwhere((labels == lobe) & served)
            count = int(len(voxels) * tips_per_voxel)
            if count < 2:
                continue
            lobe_blood = np.zeros_like(blood)
            for artery, drop in ((True, 4), (False, -10)):
                aim = hilum + np.array([drop, drop / 2, 0]) + random.normal(0, 3, 3)
                root = 0.7 * voxels[((voxels - aim) ** 2).sum(1).argmin()] + 0.3 * aim
                tips = random.choice(voxels, count) + random.uniform(-0.5, 0.5, (count, 3))
                tree = grow_tree(root, tips, int(random.integers(2**31)))
                radius_mm = tip_mm * tree[:, 6] ** 0.31 * random.uniform(0.85, 1.15, len(tree))
                draw_tubes(lobe_blood, tree, radius_mm, VOXEL_MM)
                if artery:
                    large = radius_mm > 1.4
                    beside = np.tile(random.normal(0, 0.7, 3), 2) * radius_mm[large, None]
                    draw_tubes(lobe_blood, tree[large, :6] + beside, radius_mm[large], VOXEL_MM)
                    draw_tubes(airway, tree[large, :6] + beside, 0.8 * radius_mm[large], VOXEL_MM)
            np.maximum(blood, lobe_blood * ((labels == lobe) | (fissure_mm < 2)), out=blood)
    return blood, airway
