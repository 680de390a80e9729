"""python -m recipes.segmentation.lobes DATA OUT [SERIES WEIGHTS]

Writes OUT/lobes, CT drawn for the TotalSegmentator lobe maps, and OUT/lobes-luna16, the same for
the validation maps. Given the real series and first weights, adds real scans that they labelled.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobewise.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.networks import Networks, load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.tasks import LOBES
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_averaged, resample_mask
from recipes.segmentation.drawn_chest import draw_chest
from recipes.segmentation.folders import codes, write_index, write_scan

CODE = codes(LOBES)
BOTH = ("left lung", "right lung")
# The lungs whose model labels followed the fissures in sagittal pictures, as read by a model.
# lidc-0002, radiogen-r01-001 and covid-chest are kept for scoring.
CHECKED = {
    **{f"coronacases_00{n}": BOTH for n in (1, 3, 4, 6, 7, 8, 9)},
    "cptac-lscc-00247": BOTH,
    "lidc-0003": ("left lung",),
    "lidc-0004": BOTH,
    "lidc-0005": BOTH,
    "lidc-0314": BOTH,
    "radiopaedia_3": BOTH,
    "ricord1a-361-thin": ("left lung",),
    "ricord1b-425": BOTH,
    "rider-1225316081": BOTH,
    "wb-tcga-thca": BOTH,
}
WITHOUT_RIGHT_UPPER_LOBE = ("rider-1225316081",)
REAL_WEIGHT = 14  # real scans then make up two fifths of the patches


def drawn(folder: Path) -> Iterator[tuple[str, Volume, Mask]]:
    for seed, path in enumerate(sorted(folder.iterdir())):
        yield f"drawn_{path.name.split('.')[0]}", *draw_chest(*read_nifti(path), seed)


def model_labelled(name: str, scan: Volume, networks: Networks) -> tuple[Volume, Mask]:
    """Lobes where the network says the same of the scan at two sizes; elsewhere only the side."""
    grid = Grid.from_bounds(*scan.grid.bounds_mm(), LOBES.spacing_xyz_mm)
    zoom = np.diag([1.12, 1.12, 1.12, 1])
    found = segment(scan, networks)
    lobes = resample_mask(found.lobes, found.image.grid, grid)
    found = segment(Volume(scan.hu, Grid(scan.grid.shape_zyx, zoom @ scan.grid.affine)), networks)
    again = resample_mask(found.lobes, found.image.grid, Grid(grid.shape_zyx, zoom @ grid.affine))
    if name in WITHOUT_RIGHT_UPPER_LOBE:
        for labels in (lobes, again):
            labels[labels == Lobe.RIGHT_UPPER] = Lobe.RIGHT_MIDDLE
    # A disagreement one voxel thick is only rounding.
    doubt = ndimage.binary_opening((lobes != again) & (lobes > 0) & (again > 0), np.ones((2, 2, 2)))
    doubt = ndimage.binary_dilation(doubt, iterations=3)
    for side, members in zip(BOTH, (LEFT_LOBES, RIGHT_LOBES), strict=True):
        lobes[np.isin(lobes, members) & (doubt | (side not in CHECKED[name]))] = CODE[side]
    return Volume(resample_averaged(scan.hu, scan.grid, grid), grid), lobes


def real_entries(data: Path, out: Path, series: Path, weights: Path) -> list[dict[str, object]]:
    networks, entries = load_networks(weights), []
    for name in CHECKED:
        nifti = data / "lesions" / f"{name}_image.nii.gz"
        scan = read_volume(nifti if nifti.exists() else series / name)
        labelled = model_labelled(name, scan, networks)
        entries.append(write_scan(out / "lobes", name, *labelled, weight=REAL_WEIGHT))
    return entries


def main(data: Path, out: Path, *real: Path) -> None:
    for source, name in (("luna16", "lobes-luna16"), ("totalsegmentator", "lobes")):
        entries = [write_scan(out / name, *scan) for scan in drawn(data / "lobes" / source)]
        if real and name == "lobes":
            entries += real_entries(data, out, *real)
        write_index(out / name, LOBES, entries)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
