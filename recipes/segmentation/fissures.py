"""python -m recipes.segmentation.fissures SERIES_FOLDER...

How far the lobe borders lie from fissure points in scans that no lobe network was trained on.
The points are model-labelled: read from plain sagittal pictures, in LPS millimetres.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from lobewise.report.anatomy import Lobe
from lobewise.segmentation.networks import load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Segmentation
from lobewise.volume.reading import read_volume

PARTS = {
    "left oblique": ([Lobe.LEFT_UPPER], [Lobe.LEFT_LOWER]),
    "right oblique": ([Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE], [Lobe.RIGHT_LOWER]),
    "horizontal": ([Lobe.RIGHT_UPPER], [Lobe.RIGHT_MIDDLE]),
}


def border_mm(found: Segmentation, fissure: str) -> np.ndarray:
    """The centres of the voxel faces between the lobes that the fissure parts."""
    above, below = PARTS[fissure]
    sign = np.isin(found.lobes, above).astype(np.int8) - np.isin(found.lobes, below)
    faces = [np.argwhere(np.abs(np.diff(sign, axis=a)) == 2) + np.eye(3)[a] / 2 for a in range(3)]
    return found.image.grid.to_patient(np.concatenate(faces)[:, ::-1])


def main(folders: list[Path]) -> None:
    points, networks = pd.read_csv(Path(__file__).with_name("fissure_points.csv")), load_networks()
    for folder in folders:
        found = segment(read_volume(folder), networks)
        for fissure, marked in points[points.series == folder.name].groupby("fissure"):
            border = KDTree(border_mm(found, fissure))
            points.loc[marked.index, "mm"] = border.query(marked[["x_mm", "y_mm", "z_mm"]])[0]
    print(points.groupby("fissure").mm.agg(["count", "mean", "max"]).round(1))
    print(f"All: mean {points.mm.mean():.2f} mm; {(points.mm <= 3).sum()} within 3 mm")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
