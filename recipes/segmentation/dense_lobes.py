"""python -m recipes.segmentation.dense_lobes SCAN...

Fills lobes and lungs of real scans with tissue, and prints how much of that is counted as lesion or
fluid. The lobes are model-labelled. The filling is simpler than training's, and at full resolution.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe, Pleura
from lobewise.segmentation.networks import load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_mask

Region = NDArray[np.bool_]
FAT_HU = -70


def regions(lobes: Mask) -> Iterator[tuple[str, Region]]:
    yield from ((lobe.key, lobes == lobe) for lobe in Lobe if lobe in lobes)
    yield "left_lung", np.isin(lobes, LEFT_LOBES)
    yield "right_lung", np.isin(lobes, RIGHT_LOBES)
    rows = np.arange(lobes.shape[1])[:, None]
    yield "back_third", (lobes > 0) & (rows > np.quantile(np.nonzero(lobes)[1], 2 / 3))


def fill(scan: Volume, region: Region, level_hu: float = 30, bronchi: bool = False) -> Volume:
    """With `bronchi`, the larger vessels are left open in their place."""
    box, hu = bounding_box(region, margin=3), scan.hu.copy()
    old, inside = hu[box], region[box]
    dense = np.maximum(old, np.random.default_rng(0).normal(level_hu, 12, old.shape))
    if bronchi:
        deep = ndimage.binary_erosion(inside, iterations=4)
        dense[deep & (ndimage.uniform_filter(old, (1, 2, 2)) > -400)] = -800
    rim = ndimage.binary_dilation(inside, iterations=2) & ~inside
    # The wall's voxels hold some air too. The next lobe's hold nothing else.
    hu[box] = np.where(inside, dense, np.where(rim & (old > -600), np.maximum(old, FAT_HU), old))
    return Volume(hu, scan.grid)


def diseased(found: Segmentation) -> Region:
    return (found.lesions > 0) | (found.pleura == Pleura.FLUID)


def main(paths: list[Path]) -> None:
    networks, rows = load_networks(), []
    for path in paths:
        scan = read_volume(path)
        before = segment(scan, networks)
        lobes, known = (
            resample_mask(mask, before.image.grid, scan.grid)
            for mask in (before.lobes, diseased(before))
        )
        for name, region in regions(lobes):
            bronchi = len(rows) % 2 == 0
            found = segment(fill(scan, region, bronchi=bronchi), networks)
            true_ml = np.count_nonzero(region | known) * scan.grid.voxel_ml
            found_ml = np.count_nonzero(diseased(found)) * found.image.grid.voxel_ml
            error = 100 * (found_ml - true_ml) / (np.count_nonzero(region) * scan.grid.voxel_ml)
            resected = any("resected" in warning for warning in found.warnings)
            rows.append((path.name, name, bronchi, round(error, 1), resected))
    print(
        pd.DataFrame(
            rows, columns=["scan", "filled", "bronchi", "error, %", "resected"]
        ).to_string()
    )


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
