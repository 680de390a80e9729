"""python -m recipes.segmentation.cuts DATA

Cuts every lobe map at every level from each of six ends, and prints how the check of coverage
judges the cuts, by the share of the lungs that they lose.
"""

import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from lobewise.errors import DeclinedError
from lobewise.segmentation.coverage import check_coverage
from lobewise.segmentation.tasks import LUNGS
from lobewise.volume.grid import Grid, Mask
from recipes.segmentation.lung_shape import lung_maps

LOST_PERCENT = (0, 0.01, 1, 3, 6, 12, 100)


def cuts(sides: Mask, blank: int = 0, step: int = 1) -> Iterator[tuple[float, str]]:
    """The percentage that each cut loses, and the verdict. `blank` voxels of padding follow it."""
    for axis, outward in product(range(3), (1, -1)):
        inward = np.moveaxis(sides, axis, 0)[::outward]
        lost = np.cumsum([0, *np.count_nonzero(inward, axis=(1, 2))]) / np.count_nonzero(sides)
        for first in range(0, np.searchsorted(lost, 1), step):
            lungs, wall = (
                np.moveaxis(np.pad(kept, ((blank, 0), (0, 0), (0, 0)))[::outward], 0, axis)
                for kept in (inward[first:], inward[first:] == 0)
            )
            grid = Grid.from_spacing(lungs.shape, LUNGS.spacing_xyz_mm)
            try:
                yield 100 * lost[first], check_coverage(lungs, wall, grid)[0].value
            except DeclinedError:
                yield 100 * lost[first], "declined"


def main(folder: Path) -> None:
    table = pd.DataFrame([cut for sides in lung_maps(folder) for cut in cuts(sides)])
    lost = pd.cut(table[0], LOST_PERCENT, right=False).rename("Lost, %")
    print(pd.crosstab(lost, table[1].rename("Verdict")))


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "lobes" / "luna16")
