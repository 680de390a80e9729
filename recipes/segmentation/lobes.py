"""python -m recipes.segmentation.lobes DATA OUT

Writes OUT/lobes, CT drawn for the TotalSegmentator lobe maps, and OUT/lobes-luna16, the same for
the validation maps.
"""

import sys
from pathlib import Path

from lobewise.segmentation.tasks import LOBES
from lobewise.volume.nifti import read_nifti
from recipes.segmentation.drawn_chest import draw_chest
from recipes.segmentation.folders import write_index, write_scan


def main(data: Path, out: Path) -> None:
    for source, name in (("luna16", "lobes-luna16"), ("totalsegmentator", "lobes")):
        entries = [
            write_scan(out / name, path.name.split(".")[0], *draw_chest(*read_nifti(path), seed))
            for seed, path in enumerate(sorted((data / "lobes" / source).iterdir()))
        ]
        write_index(out / name, LOBES, entries)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
