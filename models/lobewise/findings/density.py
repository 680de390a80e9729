"""Densitometry: the mean, the 15th percentile and the low-attenuation share of a part of the lungs.

Noise and sharp kernels widen the histogram, and its low tail then reads as emphysema. So that tail
is read after smoothing, by the same filter for every scan, with only lung voxels taking part.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lobewise.report.anatomy import Lobe
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask

LOW_ATTENUATION_HU = -950
_BINOMIAL = (1, 4, 6, 4, 1)  # A Gaussian with a sigma of one voxel, which is 1 mm.
_STEP = 2  # After that filter, every second voxel along each axis holds all there is.


@dataclass(frozen=True, eq=False)
class Densities:
    """An even sample of the lungs, as they are and smoothed, with each voxel's lobe."""

    hu: NDArray[Any]
    smoothed_hu: NDArray[np.float32]
    lobes: Mask

    @classmethod
    def from_segmentation(cls, segmentation: Segmentation) -> Self:
        lung = segmentation.lobes != 0
        lobes = segmentation.lobes[::_STEP, ::_STEP, ::_STEP]
        inside = lobes != 0
        total = _filtered(np.multiply(segmentation.image.hu, lung, dtype=np.float32))
        weight = _filtered(lung.astype(np.uint16))
        hu = segmentation.image.hu[::_STEP, ::_STEP, ::_STEP]
        return cls(hu[inside], total[inside] / weight[inside], lobes[inside])

    def of(self, lobes: Iterable[Lobe]) -> dict[str, float]:
        """The figures of some lobes together, by field. There are none for a missing lobe."""
        chosen = np.isin(self.lobes, [lobe.value for lobe in lobes])
        smoothed = self.smoothed_hu[chosen]
        if not smoothed.size:
            return {}
        return {
            "mean_hu": round(float(self.hu[chosen].mean(dtype=np.float64)), 1),
            "perc15_hu": round(float(np.percentile(smoothed, 15)), 1),
            "low_attenuation_percent": round(
                100 * float(np.mean(smoothed < LOW_ATTENUATION_HU)), 2
            ),
        }


def _filtered(values: NDArray[Any]) -> NDArray[Any]:
    """The filter's weighted sums at every second voxel, with zeros beyond the edges."""
    for axis in range(3):
        along = np.moveaxis(values, axis, 0)
        sums = np.zeros_like(along[::_STEP])
        for offset, weight in enumerate(_BINOMIAL, -(len(_BINOMIAL) // 2)):
            first = int(offset < 0)
            taps = along[_STEP * first + offset :: _STEP][: len(sums) - first]
            sums[first : first + len(taps)] += weight * taps
        values = np.moveaxis(sums, 0, axis)
    return values
