"""Lesion volume and severity, by lobe and in all."""

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from lobewise.report.anatomy import Lesion, Lobe
from lobewise.report.measurements import Burden
from lobewise.report.model import Lobes
from lobewise.segmentation.result import Coverage, Segmentation


def severity_score(lesion_percent: float) -> int:
    """The usual CT severity score of an involved lobe: under 5%, to 25%, 50%, 75%, and more."""
    return 1 if lesion_percent < 5 else 2 + bisect_left((25, 50, 75), lesion_percent)


def measure_burden(segmentation: Segmentation, involved: set[Lobe]) -> tuple[Burden, Lobes]:
    """The burden of both lungs and of each lobe.

    Volumes count every voxel of the masks. A lobe that is not `involved` holds only specks, and
    scores 0. Shares of a lung that the scan holds only in part are withheld.
    """
    voxel_ml = segmentation.image.grid.voxel_ml
    whole = segmentation.coverage is not Coverage.PARTIAL
    diseased = np.flatnonzero(segmentation.lesions != 0)
    lobe_of, kind_of = segmentation.lobes.ravel()[diseased], segmentation.lesions.ravel()[diseased]

    lobes, total_ml = {}, np.zeros(3)
    for lobe in Lobe:
        kinds = kind_of[lobe_of == lobe.value]
        volumes_ml = voxel_ml * np.array(
            [
                np.count_nonzero(segmentation.lobes == lobe.value),
                np.count_nonzero(kinds == Lesion.GROUND_GLASS.value),
                np.count_nonzero(kinds == Lesion.CONSOLIDATION.value),
            ]
        )
        total_ml += volumes_ml
        percent = _percent(volumes_ml) if whole else None
        score = None if percent is None else severity_score(percent) if lobe in involved else 0
        lobes[lobe.key] = _burden(volumes_ml, percent, score)

    score = sum(burden.severity_score or 0 for burden in lobes.values()) if whole else None
    return _burden(total_ml, _percent(total_ml) if whole else None, score), Lobes(**lobes)


def _percent(volumes_ml: NDArray[np.float64]) -> float | None:
    return round(100 * volumes_ml[1:].sum() / volumes_ml[0], 2) if volumes_ml[0] else None


def _burden(volumes_ml: NDArray[np.float64], percent: float | None, score: int | None) -> Burden:
    volume_ml, ground_glass_ml, consolidation_ml = volumes_ml.round(2)
    return Burden(
        volume_ml=volume_ml,
        lesion_ml=round(ground_glass_ml + consolidation_ml, 2),
        lesion_percent=percent,
        ground_glass_ml=ground_glass_ml,
        consolidation_ml=consolidation_ml,
        severity_score=score,
    )
