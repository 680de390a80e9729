"""Fill one pleural cavity with dense lung, fluid or free air. Its walls stay where they are."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lobewise.segmentation.tasks import LEFT
from lobewise.training.fields import Random, blur, smooth_noise

FREE_AIR_HU = -1000


def lobar_region(lung: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """How far each voxel lies within a region that disease fills whole, from 0 to 1."""
    z, y, x = _place(lung, spacing)
    kind = random.choice(
        ["all", "lower", "front", "upper", "middle", "back", "subpleural", "any"],
        p=(0.15, 0.16, 0.08, 0.07, 0.04, 0.11, 0.27, 0.12),
    )
    if kind == "all":
        return torch.ones_like(lung, dtype=torch.float32)
    wobble = smooth_noise(lung, random.uniform(50, 110), spacing) * random.uniform(0, 7)

    def beyond(direction_zyx: Sequence[float], share: float) -> Tensor:
        along = direction_zyx[0] * z + direction_zyx[1] * y + direction_zyx[2] * x
        return _past(along / float(np.linalg.norm(direction_zyx)) + wobble, lung, share)

    if kind == "back":
        depth_mm = beyond(random.normal((0, 1, 0), 0.12).tolist(), random.uniform(0.12, 0.6))
    elif kind == "subpleural":  # It lies where fluid would, but its border is ragged.
        height = y - random.normal(0.1, 0.3) * z + _near_wall(lung, spacing, random) * 90
        for scale_mm, most_mm in ((50, 22), (16, 9), (7, 5)):
            height += smooth_noise(lung, scale_mm, spacing) * random.uniform(0.3, 1) * most_mm
        depth_mm = _past(height, lung, 0.04 * 9 ** random.random())
    elif kind == "any":
        depth_mm = beyond(random.normal(0, 1, 3).tolist(), random.uniform(0.06, 0.6))
    else:  # The oblique fissure falls towards the front, and the horizontal one is level.
        oblique = [-random.uniform(0.5, 1.1), 1, random.normal(0, 0.15)]
        depth_mm = beyond(oblique, random.uniform(0.3, 0.58)) * (1 if kind == "lower" else -1)
        if kind in ("upper", "middle"):
            level = beyond(random.normal((1, 0, 0), 0.15).tolist(), random.uniform(0.3, 0.55))
            depth_mm = torch.minimum(depth_mm, level if kind == "upper" else -level)
    border_mm = 0.7 if random.random() < 0.65 else random.uniform(1, 7)
    return torch.sigmoid(depth_mm / border_mm)


def fill_lung(
    hu: Tensor, lung: Tensor, region: Tensor, spacing: Sequence[float], random: Random
) -> Tensor:
    """Make a region of the lung as dense as tissue, with or without open bronchi."""
    open_bronchi = random.random() < 0.5
    least_hu = -50 if open_bronchi else 20  # Without any air, lung is denser than fluid.
    level_hu = random.uniform(least_hu, 110) if random.random() < 0.35 else random.uniform(17, 55)
    mottle = smooth_noise(hu, random.uniform(6, 30), spacing) * random.uniform(0, 12)
    dense = level_hu + mottle + _noise(hu, random)
    if random.random() < 0.7:  # Vessels with contrast stay visible.
        dense = torch.maximum(dense, hu * lung - 1000 * ~lung)
    if open_bronchi:
        dense = torch.lerp(dense, dense.new_tensor(-850), _bronchi(hu, lung, spacing, random))
    return _replace_air(hu, lung, region, dense, random)


def add_pleural_fluid(
    hu: Tensor, lung: Tensor, level_hu: float, spacing: Sequence[float], random: Random
) -> tuple[Tensor, Tensor]:
    """Let fluid gather at the back and creep up the wall, often beside a band of collapsed lung."""
    z, y, x = _place(lung, spacing)
    height = y - random.uniform(-0.08, 0.3) * z
    if random.random() < 0.2:  # Under the lung, or held to one side by adhesions.
        height = (
            height * random.uniform(0.2, 1) - random.uniform(0, 1) * z + random.normal(0, 0.4) * x
        )
    height = height + _near_wall(lung, spacing, random) * random.uniform(45, 130)
    height += smooth_noise(hu, 60, spacing) * random.uniform(0, 3)
    share = random.uniform(0.4, 0.85) if random.random() < 0.1 else 0.025 * 16 ** random.random()
    depth = _past(height, lung, share)
    if random.random() < 0.3 + share:
        band = random.uniform(5, 18) * (1 + 3 * share) * (smooth_noise(hu, 70, spacing) - z / 90)
        collapsed = torch.sigmoid((depth + band.clamp(min=0)) / random.uniform(1, 3))
        hu = fill_lung(hu, lung, collapsed, spacing, random)
    fluid = level_hu + smooth_noise(hu, 25, spacing) * 3 + _noise(hu, random)
    return _replace_air(hu, lung, torch.sigmoid(depth), fluid, random), lung & (depth > 0)


def add_free_air(
    hu: Tensor, lung: Tensor, spacing: Sequence[float], random: Random
) -> tuple[Tensor, Tensor]:
    """Let the lung fall away from the wall, at the front first."""
    z, y, _ = _place(lung, spacing)
    height = random.normal(0, 0.3) * z - random.uniform(0.3, 1) * y
    height = height + _near_wall(lung, spacing, random) * random.uniform(30, 200)
    share = 0.03 * 22 ** random.random()
    depth = _past(height + smooth_noise(hu, 60, spacing) * random.uniform(0, 4), lung, share)
    inner = (blur(lung.float(), (0.6, 0.6, 0.6)) * 5 - 4).clamp(0, 1)
    airy = (-hu / 850).clamp(0, 1) * lung
    squeezed = hu + airy * (random.uniform(0, 500 * share) * random.integers(2))
    squeezed += airy * torch.exp(-((depth / 3) ** 2)) * random.uniform(-60, 150)  # the pleural line
    # A voxel on the wall keeps its share of the wall.
    emptied = torch.lerp((hu - 160 * airy).clamp(min=FREE_AIR_HU), hu * 0 + FREE_AIR_HU, inner)
    emptied += _noise(hu, random) * lung
    return torch.lerp(squeezed, emptied, torch.sigmoid(depth) * lung), lung & (depth > 0)


def add_aorta(
    hu: Tensor, lung: Tensor, side: int, spacing: Sequence[float], random: Random
) -> tuple[Tensor, Tensor]:
    """Let a wide, winding aorta bulge into the back of one lung. It is easily taken for lung."""
    z, y, x = _place(lung, spacing)
    inward = -x if side == LEFT else x
    below_arch = -_past(z, lung, random.uniform(0.08, 0.2))
    behind = _past(y, lung, random.uniform(0.12, 0.4))
    level = lung & (behind.abs() < 15)
    if not level[..., ::2, ::2, ::2].any():
        return hu, lung & False
    inside = -_past(inward, level, 0.04)
    radius_mm = random.uniform(13, 24)
    turn = torch.exp(-below_arch.clamp(min=-60) / random.uniform(10, 18))  # forwards, into the arch
    winding = [
        random.uniform(0, 12) * torch.sin(z / random.uniform(25, 60) + random.uniform(0, 7))
        for _ in range(2)
    ]
    across = inside - random.uniform(-0.3, 0.8) * radius_mm + winding[0] + 12 * turn
    # It is joined to the mediastinum, so its inner side has no border.
    across = torch.where(across < 0, across * random.uniform(0.4, 1), across)
    away_mm = torch.hypot(across, (behind + winding[1] + 30 * turn) / (1 + turn))
    within = torch.sigmoid((radius_mm - away_mm) / 0.7) * torch.sigmoid(below_arch / 2 + 8)
    blood_hu = random.uniform(25, 55) if random.random() < 0.85 else random.uniform(80, 300)
    return _replace_air(hu, lung, within, blood_hu + _noise(hu, random), random), lung & (
        within > 0.5
    )


def add_emphysema(hu: Tensor, lung: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Thin the lung out nearly to air. Unlike free air, it keeps its vessels and its septa."""
    broad = smooth_noise(hu, random.uniform(40, 120), spacing) + random.uniform(-1, 1.5)
    holes = smooth_noise(hu, random.uniform(6, 22), spacing) * random.uniform(0.3, 1.5)
    lost = torch.sigmoid(2 * (broad + holes)) * random.uniform(0.6, 0.95)
    return hu - lost * (hu - FREE_AIR_HU) * lung * (-(hu + 350) / 450).clamp(0, 1)


def _replace_air(hu: Tensor, lung: Tensor, region: Tensor, new: Tensor, random: Random) -> Tensor:
    """A voxel on the border keeps its share of the wall, and loses the air that would mark it.

    Its share of the wall is judged against the tissue nearby, so the border does not move.
    """
    near = blur(lung.float(), (0.8, 0.8, 0.8))
    solid = (near < 0.1) & (hu > -200)
    sigma = [random.uniform(0.7, 1.2)] * 3
    wall_hu = blur(hu.clamp(max=250) * solid, sigma) / (blur(solid.float(), sigma) + 1e-4)
    wall_hu -= random.uniform(0, 60) * random.integers(2)  # The fat under the pleura varies.
    lung_share = ((wall_hu - hu) / (wall_hu + 850)).clamp(0, 1)
    border = torch.maximum(hu, torch.lerp(wall_hu, new, lung_share))
    filled = torch.lerp(border, new, (4 * near - 2.4).clamp(0, 1) * lung)
    return torch.lerp(hu, filled, region * (near * 60).clamp(max=1))


def _bronchi(hu: Tensor, lung: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """The share of each voxel that is open airway."""
    inner = (blur(lung.float(), [5 / step for step in spacing]) * 4 - 2.8).clamp(0, 1)
    if random.random() < 0.5:  # Bronchi branch as the arteries beside them do.
        brighter = (hu - blur(hu, [4 / step for step in spacing])).roll(
            1, int(random.integers(2, 5))
        )
        tubes = (brighter / random.uniform(300, 900)).clamp(0, 1)
    else:
        ridges = [smooth_noise(hu, random.uniform(14, 35), spacing) for _ in range(2)]
        tubes = torch.exp(-(ridges[0] ** 2 + ridges[1] ** 2) / random.uniform(0.01, 0.06))
    patchy = torch.sigmoid(2 * smooth_noise(hu, 60, spacing) + random.uniform(-1.5, 3))
    return tubes * inner * patchy * random.uniform(0.4, 1)


def _near_wall(lung: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """0 deep in the lung, a half on its wall, and more in its recesses."""
    width_mm = random.uniform(10, 22)
    return 1 - blur(lung.float(), [width_mm / step for step in spacing])


def _noise(like: Tensor, random: Random) -> Tensor:
    return torch.randn_like(like) * random.uniform(1.5, 10)


def _place(like: Tensor, spacing: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Millimetres from the middle of the patch."""
    z, y, x = (
        (torch.arange(size, device=like.device) - size / 2) * step
        for size, step in zip(like.shape[2:], spacing, strict=True)
    )
    return z[:, None, None], y[:, None], x


def _past(values: Tensor, lung: Tensor, share: float) -> Tensor:
    """The values, less the one that this share of the lung exceeds."""
    some = np.s_[..., ::2, ::2, ::2]
    values = values.expand(lung.shape)
    return values - values[some][lung[some]].quantile(1 - share)
