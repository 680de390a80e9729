"""Intensities to grey levels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.jit import kernel
from lobewise.radiomics.counting import is_dense, tally
from lobewise.radiomics.parameters import MAX_LEVELS, ImageSettings
from lobewise.radiomics.region import Array

MAX_BINS = 2**32 - 4


@dataclass(frozen=True)
class Levels:
    """Only the occupied bins are numbered, from 1, so that an outlier costs one level.

    `rank` holds each voxel's number, then a 0 that stands for every voxel outside the mask.
    `gray` and `voxels` give each number's grey level and frequency, and are 0 at index 0.
    """

    rank: NDArray[np.uint16]
    gray: NDArray[np.float64]
    voxels: NDArray[np.float64]


def discretise(values: Array, low: np.generic, high: np.generic, settings: ImageSettings) -> Levels:
    """Bin values between `low` and `high`. NaN takes the level above the last bin edge."""
    if settings.bin_count:
        edges = np.histogram_bin_edges(np.array([low, high]), settings.bin_count)
        edges[-1] = np.inf
        bins, top = np.digitize(values, edges).astype(np.uint32), len(edges)
    else:
        bins, top = _fixed_width(values, low, high, settings.bin_width)
    gray, voxels = tally(bins, top + 1)
    if len(gray) > MAX_LEVELS:
        raise DeclinedError(
            f"the mask holds {len(gray):,} grey levels and the limit is {MAX_LEVELS:,}: "
            "choose a larger binWidth, or a binCount"
        )
    gray = np.concatenate([[0], gray])
    rank = np.zeros(len(values) + 1, np.uint16)
    if is_dense(top, len(bins)):
        rank_of = np.zeros(top + 1, np.uint16)
        rank_of[gray] = np.arange(len(gray))
        rank[:-1] = rank_of.take(bins)
    else:
        rank[:-1] = np.searchsorted(gray, bins)
    return Levels(rank, gray.astype(float), np.concatenate([[0], voxels]))


def _fixed_width(
    values: Array, low: np.generic, high: np.generic, width: float
) -> tuple[Array, int]:
    # The edges are multiples of the width, rounded in the image's own precision as by pyradiomics.
    first = np.subtract(low, np.mod(low, width))
    step = float(first + width) - float(first)
    edges = np.ceil((float(np.add(high, 2 * width)) - float(first)) / width)
    if not (edges < MAX_BINS and 0.5 < step / width < 2):
        raise DeclinedError(
            f"intensities from {low:.3g} to {high:.3g} are too large for binWidth {width:g}"
        )
    top = max(int(edges), int((float(high.item()) - float(first)) / step) + 1)
    return _bin(values.astype(float, copy=False), float(first), step, top), top


@kernel(error_model="numpy")
def _bin(values: Array, first: float, step: float, top: int) -> Array:
    bins = np.empty(len(values), np.uint32)
    for v in range(len(values)):
        x = values[v]
        below = np.floor((x - first) / step)
        # The division can round across an edge.
        below += (x >= first + (below + 1) * step) - (x < first + below * step)
        bins[v] = top if np.isnan(x) else min(max(below + 1, 1), top)
    return bins
