"""python -m recipes.segmentation.lobectomies SERIES_FOLDER...

How often a removed lobe is invented, and a remaining one lost, after simulated operations on real
scans with five lobes. The lobes that the operations follow are model-labelled.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.segmentation import thick_and_smooth
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES
from lobewise.segmentation.networks import Networks, load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.volume.grid import Mask
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from recipes.segmentation.surgery import operate

LOBECTOMIES, SHAMS = 4, 2


def operations(scan: Volume, lobes: Mask, seed: int) -> Iterator[tuple[str, Volume, Mask]]:
    random = np.random.default_rng(seed)
    for kind in ["lobectomy"] * LOBECTOMIES + ["sham"] * SHAMS:
        yield kind, *operate(scan, lobes, random, sham=kind == "sham")


def faults(scan: Volume, true: Mask, networks: Networks) -> Iterator[dict[str, int]]:
    """One row for each lung."""
    found = segment(scan, networks).lobes
    for members in (LEFT_LOBES, RIGHT_LOBES):
        there, seen = ({lobe for lobe in members if lobe in labels} for labels in (true, found))
        yield {"lungs": 1, "invented": bool(seen - there), "lost": bool(there - seen)}


def main(folders: list[Path]) -> None:
    networks, rows = load_networks(), []
    for seed, folder in enumerate(folders):
        found = segment(read_volume(folder), networks)
        for kind, thin, true in operations(found.image, found.lobes, seed):
            for slices, scan in (("thin", thin), ("5 mm", thick_and_smooth(thin, 5))):
                about = {"operation": kind, "slices": slices}
                rows += [about | row for row in faults(scan, true, networks)]
    print(pd.DataFrame(rows).groupby(["operation", "slices"]).sum())


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
