"""Cut randomly posed and warped patches from the cases."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from lobewise.segmentation.dense_vnet import Triple
from lobewise.segmentation.tasks import LESIONS, LOBES, LUNGS, Task
from lobewise.training.cases import Case
from lobewise.training.fields import Random

OUTSIDE = 0  # the bit set of a voxel beyond the scan
ON_LUNG_SHARE = 0.85
_LEFT_BITS = sum(1 << n for n, name in enumerate(LUNGS.classes) if name.startswith("left"))


class Patch(NamedTuple):
    """HU and bit sets, each [1, 1, z, y, x], and points of either lung in their frame."""

    hu: Tensor
    bits: Tensor
    lungs_zyx: list[np.ndarray]


class PatchCutter:
    """One case on the training device."""

    def __init__(self, case: Case, task: Task, device: torch.device) -> None:
        self.task, self.weight = task, case.weight
        self.spacing = np.array(case.spacing_xyz_mm)
        self.size = np.array(case.hu.shape[::-1])
        self.hu, self.bits = (
            torch.from_numpy(array)[None, None].to(device) for array in (case.hu, case.bits)
        )
        lung = (case.bits & 1) == 0
        left = (case.bits & LOBES.label_bits["left lung"]) > 0
        self.sides_mm = [_some_points(lung & side) * self.spacing for side in (left, ~left)]
        self.lung_xyz = _some_points(lung)
        self.lesion_xyz = _some_points(((case.bits & 3) == 0) & (task is LESIONS))

    def cut(
        self, patch_zyx: Triple, random: Random, on_lesion: bool = False, at_base: bool = False
    ) -> Patch:
        mirror = self.task is not LOBES and random.random() < 0.5
        pose = self._pose(random) * (-1 if mirror else 1, 1, 1)
        half_mm = (np.array(patch_zyx[::-1]) - 1) * self.task.spacing_xyz_mm / 2
        # Most of the patch stays inside the scan.
        extent_mm = self.size * self.spacing
        inset = np.minimum(0.8 * half_mm, extent_mm / 2)
        centre_mm = np.clip(self._aim(random, on_lesion, at_base), inset, extent_mm - inset)
        centre_mm += random.normal(0, 0.08 * half_mm)

        # The warp is drawn at a few knots and interpolated; on an affine map that is exact.
        knots = [np.linspace(-h, h, max(round(h / 25), 1) + 1) for h in half_mm[::-1]]
        points = np.stack(np.meshgrid(*knots, indexing="ij")[::-1], axis=-1)
        points = points + random.normal(0, random.uniform(0, 5), points.shape)
        if self.task is LUNGS:
            points = points + _lopsided(points, random)
        points = (points @ pose.T + centre_mm) / self.spacing
        if self.size[2] == 1:
            points[..., 2] = 0.5
        low = np.clip(points.min((0, 1, 2)) - 1, 0, self.size - 1).astype(int)
        high = np.clip(points.max((0, 1, 2)) + 2, low + 1, self.size).astype(int)
        coarse = torch.from_numpy(((points - low) / (high - low) * 2 - 1).astype(np.float32))
        coarse = coarse.to(self.hu.device, non_blocking=True).movedim(-1, 0)[None]
        grid = F.interpolate(coarse, patch_zyx, mode="trilinear", align_corners=True).movedim(1, -1)

        x, y, z = map(slice, low, high)
        hu, bits = self.hu[..., z, y, x].float(), self.bits[..., z, y, x].float()
        hu = F.grid_sample(hu, grid, padding_mode="border", align_corners=False)
        bits = F.grid_sample(bits, grid, mode="nearest", align_corners=False).byte()
        if mirror and self.task is LUNGS:  # sides follow patient space, also in a mirrored chest
            bits = (bits & 1) | ((bits & _LEFT_BITS) << 1) | ((bits >> 1) & _LEFT_BITS)
        sides_mm = [np.linalg.solve(pose, (s - centre_mm).T).T + half_mm for s in self.sides_mm]
        lungs_zyx = [(side / self.task.spacing_xyz_mm)[:, ::-1] for side in sides_mm]
        return Patch(hu, bits, lungs_zyx)

    def _pose(self, random: Random) -> np.ndarray:
        thick = self.spacing[2] > 3.1 or self.size[2] == 1
        tilt = 1.5 if thick else 6
        angles = random.normal(0, (tilt, tilt, 8))
        smallest = 1.9 if random.random() < 0.1 else 1.22  # now and then, a child's chest
        zoom = np.exp(random.uniform(np.log(0.85), np.log(smallest)) + random.normal(0, 0.05, 3))
        return Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * zoom

    def _aim(self, random: Random, on_lesion: bool, at_base: bool) -> np.ndarray:
        """The middle of a patch, in millimetres."""
        if not len(self.lung_xyz):
            return random.uniform(0, self.size * self.spacing)
        if self.task is LOBES:  # near the middle of one lung, which is all that a patch holds
            lungs = [side for side in self.sides_mm if len(side)]
            return random.choice(lungs[random.integers(len(lungs))], 8).mean(0)
        if self.task is LUNGS:  # near the body's axis, so that the ribs show
            middle = random.choice(self.lung_xyz, 3).mean(0)
            away = random.random() < 0.17
            middle[2] = random.uniform(0, self.size[2]) if away else random.choice(self.lung_xyz)[2]
            return middle * self.spacing
        if at_base:
            return random.choice(self.lung_xyz[: len(self.lung_xyz) // 12 + 1]) * self.spacing
        if len(self.lesion_xyz) and (on_lesion or random.random() < 0.5):
            return random.choice(self.lesion_xyz) * self.spacing
        if random.random() < ON_LUNG_SHARE:
            return random.choice(self.lung_xyz) * self.spacing
        return random.uniform(0, self.size * self.spacing)


def _lopsided(points_mm: np.ndarray, random: Random) -> np.ndarray:
    """Shifts that close one side of the chest in, as after surgery or with a high diaphragm."""
    x, _, z = np.moveaxis(points_mm, -1, 0)
    across = np.tanh(x / 60) * random.normal(0, 1)
    mediastinum = np.exp(-((x / 90) ** 2)) * random.normal(0, 9)
    return np.stack([mediastinum, 0 * x, across * (7 - z / 14)], axis=-1)


def _some_points(mask: np.ndarray) -> np.ndarray:
    """Up to 2,000 of a mask's voxels, as (x, y, z)."""
    points = np.argwhere(mask[:, ::3, ::3])[:, ::-1] * (3, 3, 1)
    return points[:: len(points) // 2000 + 1].copy()
