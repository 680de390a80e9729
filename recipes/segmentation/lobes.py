"""python -m recipes.segmentation.lobes DATA OUT

Writes OUT/lobes, CT drawn for the TotalSegmentator lobe maps, and OUT/lobes-luna16, the same for
the validation maps. Every second map is drawn again after lobectomies.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lobewise.segmentation.tasks import LOBES
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti
from recipes.segmentation.drawn_chest import draw_chest
from recipes.segmentation.folders import write_index, write_scan
from recipes.segmentation.surgery import operate

OPERATED_WEIGHT = 0.6


def drawn(maps: Path, folder: Path) -> Iterator[dict[str, Any]]:
    for seed, path in enumerate(sorted(maps.iterdir())):
        name, (lobes, grid) = path.name.split(".")[0], read_nifti(path)
        yield write_scan(folder, name, *draw_chest(lobes, grid, seed), patient=name)
        if seed % 2 == 0:
            blank = Volume(np.zeros(lobes.shape, np.float32), grid)
            shrunk, lobes = operate(blank, lobes, np.random.default_rng(seed))
            chest = draw_chest(lobes, shrunk.grid, 1000 + seed)
            yield write_scan(
                folder, f"{name}_operated", *chest, patient=name, weight=OPERATED_WEIGHT
            )


def main(data: Path, out: Path) -> None:
    for source, name in (("luna16", "lobes-luna16"), ("totalsegmentator", "lobes")):
        write_index(out / name, LOBES, list(drawn(data / "lobes" / source, out / name)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
