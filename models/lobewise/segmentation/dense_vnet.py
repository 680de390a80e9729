"""The Dense V-Net of Gibson et al. 2018, from MONAI's blocks.

A strided stem feeds three dense feature stacks, each at half the resolution of the last. One skip
convolution per scale is upsampled and joined. Two things differ from the paper: the skips are
joined by summing, and the head predicts every voxel under a stem cell instead of interpolating,
which gives borders at the input's resolution for almost no extra work.
"""

from collections.abc import Sequence
from copy import deepcopy
from math import prod
from typing import Any

import torch
from monai.networks.blocks.convolutions import Convolution
from monai.networks.blocks.denseblock import DenseBlock
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

Triple = tuple[int, int, int]

WIDTH = 32
CUBE: Triple = (3, 3, 3)
IN_PLANE: Triple = (1, 3, 3)
POINT: Triple = (1, 1, 1)


def _block(
    inputs: int,
    outputs: int,
    kernel: Sequence[int],
    dilation: Sequence[int] = POINT,
    stride: Sequence[int] = POINT,
) -> Convolution:
    padding = [(k - s) * d // 2 for k, s, d in zip(kernel, stride, dilation, strict=True)]
    return Convolution(
        spatial_dims=3,
        in_channels=inputs,
        out_channels=outputs,
        kernel_size=tuple(kernel),
        strides=tuple(stride),
        dilation=tuple(dilation),
        padding=tuple(padding),
        adn_ordering="NA",
        norm=("batch", {"momentum": 0.02}),
        act=("relu", {"inplace": True}),
        bias=False,
    )


def _stack(inputs: int, growth: int, layers: Sequence[tuple[Triple, Triple]]) -> DenseBlock:
    return DenseBlock(
        [_block(inputs + n * growth, growth, *layer) for n, layer in enumerate(layers)]
    )


class DenseVNet(nn.Module):
    """Class logits for every voxel of a [batch, channel, z, y, x] image of any size.

    A stem that does not stride in z marks thick voxels: that network looks mostly in plane.
    """

    def __init__(self, in_channels: int, classes: int, stride_zyx: Sequence[int]) -> None:
        super().__init__()
        self.classes, self.stride = classes, tuple(stride_zyx)
        thick = self.stride[0] == 1
        fine = IN_PLANE if thick else CUBE
        stem_kernel = [2 * step if step > 1 else 1 for step in self.stride]
        wide = [(CUBE, (1 if thick else d, d, d)) for d in (1, 2, 3, 4, 1)]

        self.stem = _block(in_channels, WIDTH, stem_kernel, stride=self.stride)
        self.stacks = nn.ModuleList(
            [
                _stack(WIDTH, 16, [(fine, POINT), (CUBE, POINT), (fine, POINT)]),
                _stack(64, 32, [(CUBE, POINT)] * 3),
                _stack(96, 32, wide),
            ]
        )
        self.downs = nn.ModuleList([_block(80, 64, POINT), _block(160, 96, POINT)])
        self.skips = nn.ModuleList([_block(width, WIDTH, POINT) for width in (80, 160, 256)])
        self.join = _block(WIDTH, WIDTH, fine)
        self.head = nn.Conv3d(WIDTH, classes * prod(self.stride), 1)

    def forward(self, image: Tensor) -> Tensor:
        depth, height, width = image.shape[2:]
        # One slice stays one slice at every scale; see `for_single_slices`.
        pool = (2 if depth > 1 else 1, 2, 2)
        cell = [step * halving**2 for step, halving in zip(self.stride, pool, strict=True)]
        short = [-size % multiple for size, multiple in zip(image.shape[2:], cell, strict=True)]
        if any(short):
            image = F.pad(image, (0, short[2], 0, short[1], 0, short[0]), mode="replicate")

        features = self.stem(image.contiguous(memory_format=torch.channels_last_3d))
        skips = []
        for scale, (stack, skip) in enumerate(zip(self.stacks, self.skips, strict=True)):
            if scale:
                with torch.autocast(image.device.type, enabled=False):  # it would pool in float32
                    features = F.max_pool3d(features, pool)
                features = self.downs[scale - 1](features)
            features = stack(features)
            skips.append(skip(features))
        joined = skips.pop()
        for finer in reversed(skips):
            joined = finer + F.interpolate(joined, finer.shape[2:], mode="trilinear")
        return self._unfold(self.head(self.join(joined)))[..., :depth, :height, :width]

    def _unfold(self, cells: Tensor) -> Tensor:
        batch, _, *size = cells.shape
        voxels = cells.reshape(batch, self.classes, *self.stride, *size)
        full = [cells * step for cells, step in zip(size, self.stride, strict=True)]
        return voxels.permute(0, 1, 5, 2, 6, 3, 7, 4).reshape(batch, self.classes, *full)

    def for_inference(self) -> "DenseVNet":
        """A copy with batch normalisation folded into the convolutions."""
        fused = deepcopy(self).eval().requires_grad_(False)
        blocks: list[Any] = [m for m in fused.modules() if isinstance(m, Convolution)]
        for block in blocks:
            block.conv = fuse_conv_bn_eval(block.conv, block.adn.N)
            block.adn = block.adn.A
        return fused

    def for_single_slices(self) -> "DenseVNet":
        """A copy that sees one slice as this network sees that slice repeated without end."""
        flat = deepcopy(self)
        for conv in [m for m in flat.modules() if isinstance(m, nn.Conv3d)]:
            conv.weight = nn.Parameter(conv.weight.sum(2, keepdim=True), requires_grad=False)
            conv.padding = (0, *map(int, conv.padding[1:]))
        return flat
