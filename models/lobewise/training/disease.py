"""Add disease to patches of lung, since severe cases are scarce in labelled data."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lobewise.segmentation.tasks import LESIONS
from lobewise.training.fields import Random, blur, smooth_noise

_BITS = LESIONS.label_bits
_UNCLASSED_HU = (-430, -360)  # MedSeg's radiologist drew the line about here.


def is_lung(bits: Tensor) -> Tensor:
    """Where the labels rule out background. This holds for every task."""
    return (bits > 0) & ((bits & 1) == 0)


def paste_lesions(
    hu: Tensor, bits: Tensor, donor_hu: Tensor, donor_bits: Tensor, strength: float
) -> tuple[Tensor, Tensor]:
    """Copy another patch's real lesions to wherever they land in this patch's lungs.

    Below full `strength` they are fainter, so consolidation may have become ground glass.
    """
    lesion = is_lung(donor_bits) & ((donor_bits & _BITS["clear lung"]) == 0)
    pasted = lesion & is_lung(bits)
    # Feathered at the lesion's own edge, and carried through the partial volume at the pleura.
    alpha = blur(lesion.float(), (0.4, 0.9, 0.9)) * _through_pleura(is_lung(bits))
    kind = donor_bits if strength == 1 else donor_bits | _BITS["ground glass"]
    return hu + strength * alpha * (donor_hu - hu).clamp(min=0), torch.where(pasted, kind, bits)


def class_by_density(hu: Tensor, bits: Tensor, spacing: Sequence[float]) -> Tensor:
    """Give a lesion of unknown kind the kind that its density suggests, where that is plain."""
    unknown = bits == _BITS["lesion"]
    if not unknown.any():
        return bits
    lung, sigma = is_lung(bits).float(), (0, *(2 / step for step in spacing[1:]))
    around_hu = blur(hu * lung, sigma) / blur(lung, sigma).clamp(min=1e-3)
    bits = bits.masked_fill(unknown & (around_hu < _UNCLASSED_HU[0]), _BITS["ground glass"])
    return bits.masked_fill(unknown & (around_hu > _UNCLASSED_HU[1]), _BITS["consolidation"])


def add_opacity(
    hu: Tensor, allowed: Tensor, level_hu: float, spacing: Sequence[float], random: Random
) -> tuple[Tensor, Tensor]:
    """Fill irregular parts of the allowed lung up to a density, sparing some air as bronchi."""
    field = smooth_noise(hu, random.uniform(35, 110), spacing) + 0.2 * smooth_noise(hu, 10, spacing)
    # Pneumonia favours the back of the lung.
    field += torch.linspace(-1, 1, hu.shape[3], device=hu.device)[:, None] * random.uniform(0, 1.2)
    share = torch.sigmoid((field - random.uniform(0.3, 1.4)) / random.uniform(0.03, 0.15))
    ridges = [smooth_noise(hu, random.uniform(12, 25), spacing) for _ in range(2)]
    bronchi = torch.exp(-(ridges[0] ** 2 + ridges[1] ** 2) / random.uniform(0.01, 0.06))
    texture = smooth_noise(hu, random.uniform(2.5, 7), spacing)
    solid = level_hu > -100
    target = level_hu + texture * (random.uniform(5, 20) if solid else random.uniform(20, 90))
    # Fluid replaces air, so vessels stay visible until the lung around them is as dense.
    air = (-hu / 850).clamp(0, 1)
    alpha = share * (1 - bronchi * random.uniform(0.3, 1)) * _through_pleura(allowed)
    raised = torch.maximum(hu, target) if solid else hu + air * (target + 850).clamp(min=0)
    return torch.lerp(hu, raised, alpha), allowed & (share > 0.5)


def add_ground_glass(
    hu: Tensor, lung: Tensor, spacing: Sequence[float], random: Random
) -> tuple[Tensor, Tensor]:
    """Veil lobules faintly, most of all under the pleura. Unlike haze, the veil has a border."""
    field = smooth_noise(hu, random.uniform(25, 70), spacing) + 0.3 * smooth_noise(hu, 11, spacing)
    field -= blur(lung.float(), [12 / step for step in spacing]) * random.uniform(0, 4) - 1
    some = lung[..., ::3, ::3]
    if not some.any():
        return hu, lung & False
    field -= field[..., ::3, ::3][some].quantile(random.uniform(0.6, 0.95))
    fine, broad = (smooth_noise(hu, mm, spacing) * random.uniform(0.1, 0.35) for mm in (4, 14))
    veil = torch.sigmoid(field / random.uniform(0.04, 0.16)) * (1 + fine + broad).clamp(min=0)
    air = (-hu / 850).clamp(0, 1) * _through_pleura(lung)
    return hu + air * veil * random.uniform(65, 200), lung & (field > -0.04)


def add_bowel_gas(hu: Tensor, bits: Tensor, spacing: Sequence[float], random: Random) -> Tensor:
    """Put pockets of gas, level at the back, into tissue that is clear of the lungs."""
    near = [2.5 / step for step in spacing]
    tissue = blur(((bits == 1) & (hu > -300)).float(), near) > 0.95
    field = smooth_noise(hu, random.uniform(25, 80), spacing)
    field += torch.linspace(0.7, -1.5, hu.shape[2], device=hu.device)[:, None, None]
    gas = tissue & (field > random.uniform(0.4, 1.0))
    gas[:, :, :, round(hu.shape[3] * random.uniform(0.4, 0.8)) :] = False
    return torch.lerp(hu, torch.full_like(hu, -990), blur(gas.float(), (0.5, 0.5, 0.5)))


def _through_pleura(lung: Tensor) -> Tensor:
    return (blur(lung.float(), (0.8, 1.2, 1.2)) * 10).clamp(max=1)
