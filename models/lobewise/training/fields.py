"""Random numbers and smooth random fields. Tensors here are [1, 1, z, y, x]."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

Random = np.random.Generator


def smooth_noise(like: Tensor, scale_mm: float, spacing_zyx_mm: Sequence[float]) -> Tensor:
    """Noise of about unit deviation whose blobs are about `scale_mm` across."""
    size = like.shape[2:]
    knots = [int(n * step / scale_mm) + 2 for n, step in zip(size, spacing_zyx_mm, strict=True)]
    coarse = torch.randn(1, 1, *knots, device=like.device)
    return 1.7 * F.interpolate(coarse, size, mode="trilinear", align_corners=True)


def blur(image: Tensor, sigma_zyx: Sequence[float]) -> Tensor:
    """A Gaussian blur with widths in voxels, as one matrix product per axis."""
    for axis, sigma in zip((2, 3, 4), sigma_zyx, strict=True):
        if sigma > 0.2:
            index = torch.arange(image.shape[axis], device=image.device)
            weights = (-0.5 * ((index[:, None] - index) / sigma) ** 2).softmax(0)
            image = (image.movedim(axis, -1) @ weights).movedim(-1, axis)
    return image
