"""python -m recipes.segmentation.lung_shape DATA

Rewrites the ordinary lungs' shape that headers are checked against, from the TotalSegmentator lobe
maps, and prints how the check does on the LUNA16 maps.
"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import permutations, product
from pathlib import Path

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES
from lobewise.segmentation.orientation import ORDINARY_SHAPE, check_orientation, shape_moments
from lobewise.segmentation.tasks import LEFT, LUNGS, RIGHT
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.nifti import read_nifti
from lobewise.volume.resample import resample_mask


def lung_maps(folder: Path) -> Iterator[Mask]:
    """Left and right lung, on the lung network's grid."""
    for path in sorted(folder.iterdir()):
        lobes, grid = read_nifti(path)
        bounds = grid.crop(bounding_box(lobes, margin=3)).bounds_mm()
        lobes = resample_mask(lobes, grid, Grid.from_bounds(*bounds, LUNGS.spacing_xyz_mm))
        yield np.where(np.isin(lobes, LEFT_LOBES), LEFT, RIGHT).astype(np.uint8) * (lobes > 0)


def verdicts(lungs: Mask) -> Iterator[tuple[str, str]]:
    """For each of the 48 turns, what it is and what the check says."""
    for axes, (z, y, x) in product(permutations(range(3)), product((1, -1), repeat=3)):
        upright = (axes, z, y) == ((0, 1, 2), 1, 1)
        truth = "turned" if not upright else "mirrored" if x < 0 else "right"
        try:
            warned = check_orientation(lungs.transpose(axes)[::z, ::y, ::x])
            yield truth, "warned" if warned else "passed"
        except DeclinedError:
            yield truth, "declined"


def main(data: Path) -> None:
    rows = [shape_moments(lungs)[0] for lungs in lung_maps(data / "lobes" / "totalsegmentator")]
    shape = {"mean": np.mean(rows, axis=0), "covariance": np.cov(np.transpose(rows))}
    content = {name: values.round(7).tolist() for name, values in shape.items()}
    ORDINARY_SHAPE.write_text(json.dumps(content) + "\n")
    counts = Counter(v for lungs in lung_maps(data / "lobes" / "luna16") for v in verdicts(lungs))
    for (truth, verdict), count in sorted(counts.items()):
        print(f"{truth:10}{verdict:10}{count:6}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
