"""python -m recipes.segmentation.real_lobes DATA SERIES WEIGHTS OUT

Adds real scans to OUT/lobes, model-labelled by the lobe network in WEIGHTS, and copies of them
after lobectomies and sham operations.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES
from lobewise.segmentation.networks import Networks, load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.tasks import LOBES
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_averaged, resample_mask
from recipes.segmentation.folders import codes, write_index, write_scan
from recipes.segmentation.surgery import operate

BOTH = ("left lung", "right lung")
# The lungs whose labels followed the fissures in sagittal pictures, as read by a model.
# covid-chest, lidc-0002, radiogen-r01-001, ricord1a and rider-1225316081 are kept for scoring.
CHECKED = {
    **{f"coronacases_00{n}": BOTH for n in (1, 3, 4, 6, 7, 8, 9)},
    "cptac-lscc-00247": BOTH,
    "lidc-0003": ("left lung",),
    "lidc-0004": BOTH,
    "lidc-0005": BOTH,
    "lidc-0314": BOTH,
    "radiopaedia_3": BOTH,
    "ricord1b-425": BOTH,
    "wb-tcga-thca": BOTH,
}
WEIGHT, COPY_WEIGHT = 16, 2  # Real scans then make up nearly half of the patches.
LOBECTOMIES, SHAMS = 3, 2


def model_labelled(
    scan: Volume, checked: tuple[str, ...], networks: Networks
) -> tuple[Volume, Mask]:
    """Lobes where the network says the same of the scan at two sizes; elsewhere only the side."""
    grid = Grid.from_bounds(*scan.grid.bounds_mm(), LOBES.spacing_xyz_mm)

    def lobes_at(size: float) -> Mask:
        zoom = np.diag([size, size, size, 1])
        found = segment(Volume(scan.hu, Grid(scan.hu.shape, zoom @ scan.grid.affine)), networks)
        return resample_mask(
            found.lobes, found.image.grid, Grid(grid.shape_zyx, zoom @ grid.affine)
        )

    lobes, again = lobes_at(1), lobes_at(1.12)
    # A disagreement one voxel thick is only rounding.
    doubt = ndimage.binary_opening((lobes != again) & (lobes > 0) & (again > 0), np.ones((2, 2, 2)))
    doubt = ndimage.binary_dilation(doubt, iterations=3)
    for side, members in zip(BOTH, (LEFT_LOBES, RIGHT_LOBES), strict=True):
        lobes[np.isin(lobes, members) & (doubt | (side not in checked))] = codes(LOBES)[side]
    return Volume(resample_averaged(scan.hu, scan.grid, grid), grid), lobes


def main(data: Path, series: Path, weights: Path, out: Path) -> None:
    networks, folder, real = load_networks(weights), out / "lobes", []
    random = np.random.default_rng(0)
    for name, checked in CHECKED.items():
        nifti = data / "lesions" / f"{name}_image.nii.gz"
        scan, labels = model_labelled(
            read_volume(nifti if nifti.exists() else series / name), checked, networks
        )
        real.append(write_scan(folder, name, scan, labels, patient=name, weight=WEIGHT))
        for n in range(LOBECTOMIES + SHAMS):
            copy = operate(scan, labels, random, sham=n >= LOBECTOMIES)
            real.append(write_scan(folder, f"{name}_{n}", *copy, patient=name, weight=COPY_WEIGHT))
    entries = json.loads((folder / "dataset.json").read_text())["training"]
    write_index(folder, LOBES, [e for e in entries if e["patient"] not in CHECKED] + real)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
