"""A mask as a list of voxels and their neighbours, so that work grows with the mask alone."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Box, bounding_box

Array = NDArray[Any]

MAX_PAIRS = 2**29  # of a voxel and a direction, at four bytes each


def select_label(mask: Array, label: int | None) -> Array:
    """The voxels with this label, or without one all that are not zero."""
    if mask.dtype.kind == "f" and np.isnan(mask).any():
        raise DeclinedError("the mask holds NaN")
    chosen = mask != 0 if label is None else mask == label
    if not chosen.any():
        raise DeclinedError(
            "the mask is empty" if label is None else f"the mask has no voxel with label {label}"
        )
    return chosen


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
    """Who lies beside whom, found once and shared by every image and texture family.

    `previous[d, v]` is the voxel one step back from `v` along direction `d`, or the number of
    voxels when that one is outside the mask.
    """

    previous: NDArray[np.uint32]
    count: NDArray[np.uint16]
    has_runs: tuple[bool, ...]


def directions(axes: tuple[int, ...], distances: tuple[int, ...] = (1,)) -> Array:
    """The [z, y, x] steps whose longest part is one of the distances, less their opposites.

    At distance 1, they are the 13 directions of a volume or the 4 of a plane.
    """
    reach = range(-max(distances), max(distances) + 1)
    steps = product(*(reach if axis in axes else (0,) for axis in range(3)))
    return np.array([s for s in steps if s > (0, 0, 0) and max(map(abs, s)) in distances])


def find_neighbours(
    region: Region, axes: tuple[int, ...], distances: tuple[int, ...] = (1,)
) -> Neighbours:
    steps, reach = directions(axes, distances), max(distances)
    if len(steps) * region.size > MAX_PAIRS and reach > 1:
        raise DeclinedError(
            f"setting distances gives {len(steps)} directions, and the limit for a mask of this "
            f"size is {MAX_PAIRS // region.size}"
        )
    inside = np.pad(region.padded, reach - 1) if reach > 1 else region.padded
    flat = np.flatnonzero(inside) if reach > 1 else region.flat
    number = np.full(inside.size, region.size, np.uint32)
    number[flat] = np.arange(region.size)
    previous = np.empty((len(steps), region.size), np.uint32)
    count = np.zeros(region.size, np.uint16)
    has_runs = []
    for step, row in zip(steps, previous, strict=True):
        offset = int(step @ (inside[0].size, inside.shape[2], 1))
        row[:] = number.take(flat - offset)
        touches = row < region.size
        count += touches
        count += inside.ravel()[offset:].take(flat)
        has_runs.append(bool(touches.any()) or (reach == 1 and _shares_a_line(region, step)))
    return Neighbours(previous, count, tuple(has_runs))


def _shares_a_line(region: Region, step: Array) -> bool:
    """pyradiomics counts runs along a direction only if some line along it meets two voxels."""
    feet = region.zyx - np.outer(step, region.zyx[np.flatnonzero(step)[0]])
    feet -= feet.min(axis=1, keepdims=True)
    return len(np.unique(np.ravel_multi_index(feet, feet.max(axis=1) + 1))) < region.size
