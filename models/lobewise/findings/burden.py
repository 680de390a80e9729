"""Lesion volume, severity and density, by lobe and in all."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lobewise.findings.density import Densities
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lesion, Lobe
from lobewise.report.measurements import Burden
from lobewise.report.model import Lobes
from lobewise.segmentation.result import Coverage, Segmentation


class Burdens(NamedTuple):
    lungs: Burden
    lobes: Lobes
    left_lung: Burden
    right_lung: Burden


def severity_score(lesion_percent: float) -> int:
    """The usual CT severity score of an involved lobe: under 5%, to 25%, 50%, 75%, and more."""
    return 1 if lesion_percent < 5 else 2 + bisect_left((25, 50, 75), lesion_percent)


def measure_burden(segmentation: Segmentation, involved: set[Lobe]) -> Burdens:
    """The burden of both lungs, of each lung and of each lobe.

    Volumes count every voxel of the masks. A lobe that is not `involved` holds only small foci,
    and scores 0. Shares and densities of a lung that the scan holds only in part are withheld.
    """
    whole = segmentation.coverage is not Coverage.PARTIAL
    volumes_ml = _volumes_ml(segmentation)
    densities = Densities.from_segmentation(segmentation) if whole else None

    def score(lobe: Lobe) -> int | None:
        percent = _percent(volumes_ml[lobe]) if whole else None
        return None if percent is None else severity_score(percent) if lobe in involved else 0

    def burden(*lobes: Lobe) -> Burden:
        total_ml = np.sum([volumes_ml[lobe] for lobe in lobes], axis=0)
        volume_ml, ground_glass_ml, consolidation_ml = total_ml.round(2)
        scores = [each for each in map(score, lobes) if each is not None]
        return Burden(
            volume_ml=volume_ml,
            lesion_ml=round(ground_glass_ml + consolidation_ml, 2),
            lesion_percent=_percent(total_ml) if whole else None,
            ground_glass_ml=ground_glass_ml,
            consolidation_ml=consolidation_ml,
            severity_score=sum(scores) if scores else None,
            **(densities.of(lobes) if densities else {}),
        )

    each_lobe = Lobes(**{lobe.key: burden(lobe) for lobe in Lobe})
    return Burdens(burden(*Lobe), each_lobe, burden(*LEFT_LOBES), burden(*RIGHT_LOBES))


def _volumes_ml(segmentation: Segmentation) -> dict[Lobe, NDArray[np.float64]]:
    """Each lobe's whole volume, its ground glass and its consolidation."""
    diseased = np.flatnonzero(segmentation.lesions != 0)
    lobe_of, kind_of = segmentation.lobes.ravel()[diseased], segmentation.lesions.ravel()[diseased]
    volumes_ml: dict[Lobe, NDArray[np.float64]] = {}
    for lobe in Lobe:
        kinds = kind_of[lobe_of == lobe.value]
        voxels = [
            np.count_nonzero(segmentation.lobes == lobe.value),
            np.count_nonzero(kinds == Lesion.GROUND_GLASS.value),
            np.count_nonzero(kinds == Lesion.CONSOLIDATION.value),
        ]
        volumes_ml[lobe] = np.array(voxels, np.float64) * segmentation.image.grid.voxel_ml
    return volumes_ml


def _percent(volumes_ml: NDArray[np.float64]) -> float | None:
    return round(100 * volumes_ml[1:].sum() / volumes_ml[0], 2) if volumes_ml[0] else None
