"""Haze that comes from breathing and is no disease."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from lobewise.training.fields import Random, blur, smooth_noise
from lobewise.volume.grid import AIR_HU


def exhale(hu: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Make the lungs denser, and more so towards the back, as in a scan without a full breath."""
    rows_mm = (torch.arange(hu.shape[3], device=hu.device)[:, None] - hu.shape[3] / 2) * spacing[1]
    gravity = rows_mm * random.uniform(0, 0.004)
    return _compress(hu, random.uniform(-0.1, 0.5) + gravity + 0.05 * smooth_noise(hu, 50, spacing))


def add_dependent_density(hu: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Add a soft band to the lung that rests on the wall behind it."""
    width_mm = random.uniform(4, 12)
    wall = blur((hu > -300).float(), [width_mm / step for step in spacing])
    rise = torch.gradient(wall, dim=3)[0].clamp(min=0) * width_mm / spacing[1] * 2.5
    return _compress(hu, rise**2 * random.uniform(0.3, 1.3))


def add_fissure_haze(hu: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Let a lobe grow denser towards a fissure behind it, on which it rests."""
    z, y, x = (
        (torch.arange(size, device=hu.device) - size / 2) * step
        for size, step in zip(hu.shape[2:], spacing, strict=True)
    )
    slope_z, slope_x = random.uniform(0.3, 1.6), random.normal(0, 0.3)
    behind_mm = (y[:, None] - slope_z * z[:, None, None] + slope_x * x) / np.hypot(1, slope_z)
    behind_mm = behind_mm + 3 * smooth_noise(hu, 70, spacing) + random.uniform(-25, 25)
    haze = torch.exp(behind_mm.clamp(max=0) / random.uniform(7, 28)) * torch.sigmoid(-behind_mm)
    haze *= random.uniform(0.4, 1.1) * (1 + 0.25 * smooth_noise(hu, 40, spacing))
    plate = torch.exp(-((behind_mm / 1.5) ** 2)) * random.uniform(0, 0.4)
    return _compress(hu, haze + plate - 0.15 * random.random())


def add_motion(hu: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Double the vessels and borders in some places, as a heartbeat or a breath does."""
    shift = [round(random.uniform(-4, 4) / step) for step in spacing]
    moved = (smooth_noise(hu, 70, spacing) * 0.4).clamp(0, 0.45)
    return torch.lerp(hu, hu.roll(shift, (2, 3, 4)), moved)


def _compress(hu: Tensor, log_factor: Tensor) -> Tensor:
    """Scale the density of aerated lung. Pure air and solid tissue stay as they are."""
    aerated = (-(hu + 150) / 700).clamp(0, 1)
    return hu + (hu - AIR_HU) * aerated * log_factor.expm1().clamp(max=1.6)
