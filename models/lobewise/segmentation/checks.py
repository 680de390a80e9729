"""Warnings about lungs that are wholly in the scan, but not as expected."""

from collections.abc import Collection, Mapping

import numpy as np

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Grid, Mask

# 357 pairs of lungs held 1.5 to 9.1 litres.
PLAUSIBLE_ML = (1200, 10_000)
SMALL_LOBE_SHARE = 0.06  # of its lung; in 99 of 100 of them, even the middle lobe held more
# In 17 real scans of whole lungs, only one lobe, distorted by a tumour, fell below this.
CERTAIN = 0.88


def check_anatomy(
    lobes: Mask, grid: Grid, certainty: Mapping[Lobe, float], obscured: Collection[int]
) -> list[str]:
    """On an `obscured` side, something other than aerated lung takes a missing lobe's place."""
    volume_ml = {lobe: np.count_nonzero(lobes == lobe.value) * grid.voxel_ml for lobe in Lobe}
    warnings = []
    for side, word, members in ((LEFT, "left", LEFT_LOBES), (RIGHT, "right", RIGHT_LOBES)):
        why = "It may be collapsed." if side in obscured else "It may be resected or collapsed."
        lung_ml = sum(volume_ml[lobe] for lobe in members)
        if not lung_ml:
            warnings.append(f"No {word} lung was found. {why}")
            continue
        if side in obscured:
            warnings.append(
                f"Airless lung, fluid or air fills much of the {word} chest. "
                "The borders of its lobes are estimates, so check the masks."
            )
        for lobe in members:
            name = lobe.key.replace("_", " ")
            if not volume_ml[lobe]:
                warnings.append(f"No {name} lobe was found. {why}")
            elif volume_ml[lobe] < SMALL_LOBE_SHARE * lung_ml:
                warnings.append(f"The {name} lobe is unusually small. {why} Check its mask.")
            elif certainty.get(lobe, 0) < CERTAIN and side not in obscured:
                warnings.append(f"The {name} lobe has no clear border. {why} Check its mask.")
    total_ml = sum(volume_ml.values())
    if not PLAUSIBLE_ML[0] <= total_ml <= PLAUSIBLE_ML[1]:
        warnings.append(
            f"A lung volume of {total_ml:.0f} ml is implausible for an adult. "
            "Check the masks and the voxel spacing."
        )
    return warnings
