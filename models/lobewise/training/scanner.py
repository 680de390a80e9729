"""Make a patch look as if another scanner or protocol had made it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from lobewise.training.fields import Random, blur


def rescan(
    hu: Tensor,
    spacing_zyx_mm: Sequence[float],
    random: Random,
    kernel_share: float = 0.5,
    true_tissue: bool = False,
) -> Tensor:
    """Vary slice thickness, kernel, noise, window, offset and gain.

    With `true_tissue`, soft tissue varies only as it does between calibrated scanners.
    """
    most_noise_hu = 30 if true_tissue else 110 / spacing_zyx_mm[0] ** 0.5
    if random.random() < 0.6:
        noise = blur(torch.randn_like(hu), (0, *[random.uniform(0, 0.8)] * 2))
        hu = hu + noise * random.uniform(0, most_noise_hu) * random.random()
    kernel = random.random() / kernel_share
    if kernel < 0.6:
        hu = blur(hu, (0, *[random.uniform(0.4, 1.5) / spacing_zyx_mm[1]] * 2))
    elif kernel < 1:
        hu = hu + random.uniform(0.2, 1) * (hu - blur(hu, (0, 0.8, 0.8)))
    if random.random() < 0.4:
        hu = thicken(hu, random.uniform(2, 8.5) / spacing_zyx_mm[0])
    if random.random() < 0.06 and not true_tissue:  # a picture saved in a narrow window
        white_hu = random.uniform(-250, 0)
        hu = torch.lerp(hu, torch.full_like(hu, 40), ((hu - white_hu) / 50 + 1).clamp(0, 1))
    air_hu, tissue_hu = random.normal(-1000, 22), random.normal(0, 7 if true_tissue else 30)
    return tissue_hu + hu * (tissue_hu - air_hu) / 1000


def thicken(hu: Tensor, slices_per_slab: float) -> Tensor:
    """Average slices into slabs, then interpolate back as the pipeline would."""
    depth, *plane = hu.shape[2:]
    slabs = max(round(depth / slices_per_slab), 1)
    if slabs >= depth:
        return hu
    edges = torch.linspace(0, depth, slabs + 1, device=hu.device)
    index = torch.arange(depth, device=hu.device)[:, None]
    overlap = (torch.minimum(index + 1, edges[1:]) - torch.maximum(index, edges[:-1])).clamp(min=0)
    thick = (hu.movedim(2, -1) @ (overlap / overlap.sum(0))).movedim(-1, 2)
    return F.interpolate(thick, (depth, *plane), mode="trilinear")
