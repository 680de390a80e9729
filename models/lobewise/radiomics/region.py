"""A mask as a list of voxels and their neighbours, so that work grows with the mask alone."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobewise.volume.grid import Box, bounding_box

Array = NDArray[Any]


class Region:
    """The voxels of a non-empty 3D mask, in array order."""

    def __init__(self, mask: NDArray[np.bool_]) -> None:
        self.box = bounding_box(mask)
        self.padded = np.pad(mask[self.box], 1)
        self.flat = np.flatnonzero(self.padded)
        self.size = len(self.flat)
        self.extent_zyx = np.array(self.padded.shape) - 2
        self.strides = np.array([np.prod(self.padded.shape[1:]), self.padded.shape[2], 1])
        self.corner_zyx = np.array([part.start for part in self.box], np.int32)
        self.zyx = np.array(np.unravel_index(self.flat, self.padded.shape), np.int32)
        self.zyx += self.corner_zyx[:, None] - 1

    def grown(self, margin_zyx: Any, shape_zyx: tuple[int, ...]) -> Box:
        """The bounding box with a margin, inside an image of the given shape."""
        return tuple(
            slice(max(part.start - int(margin), 0), min(part.stop + int(margin), size))
            for part, margin, size in zip(self.box, margin_zyx, shape_zyx, strict=True)
        )

    def values(self, image: Array) -> Array:
        """The image at each voxel."""
        return image[tuple(self.zyx)]

    def box_values(self, cropped: Array) -> Array:
        """The same, of an image that covers only the bounding box."""
        return cropped[self.padded[1:-1, 1:-1, 1:-1]]


@dataclass(frozen=True)
class Neighbours:
    """Who touches whom, found once and shared by every image and texture family.

    `previous[d, v]` is the voxel one step back from `v` along direction `d`, or the number of
    voxels when that one is outside the mask.
    """

    previous: NDArray[np.uint32]
    count: NDArray[np.uint8]
    has_runs: tuple[bool, ...]
    longest_run: int


def find_neighbours(region: Region, axes: tuple[int, ...]) -> Neighbours:
    """Neighbours along the 13 directions of a volume, or the 4 of a plane."""
    choices = [(-1, 0, 1) if axis in axes else (0,) for axis in range(3)]
    steps = [np.array(step) for step in product(*choices) if step > (0, 0, 0)]
    number = np.full(region.padded.size, region.size, np.uint32)
    number[region.flat] = np.arange(region.size)
    previous = np.empty((len(steps), region.size), np.uint32)
    count = np.zeros(region.size, np.uint8)
    has_runs = []
    for step, row in zip(steps, previous, strict=True):
        offset = int(step @ region.strides)
        row[:] = number.take(region.flat - offset)
        touches = row < region.size
        count += touches
        count += region.padded.ravel()[offset:].take(region.flat)
        has_runs.append(bool(touches.any()) or _shares_a_line(region, step))
    return Neighbours(previous, count, tuple(has_runs), int(region.extent_zyx.max()))


def _shares_a_line(region: Region, step: Array) -> bool:
    """pyradiomics counts runs along a direction only if some line along it meets two voxels."""
    feet = region.zyx - np.outer(step, region.zyx[np.flatnonzero(step)[0]])
    feet -= feet.min(axis=1, keepdims=True)
    return len(np.unique(np.ravel_multi_index(feet, feet.max(axis=1) + 1))) < region.size
