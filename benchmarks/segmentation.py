"""The three networks on one study, and how little their results depend on slice thickness."""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

from benchmarks.common import DATA, print_table, timed, watched
from lobewise.phantom.chest import make_phantom
from lobewise.report.anatomy import Lobe
from lobewise.segmentation import networks as loading
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_mask

SMOOTH_KERNEL_MM = 0.8


def thick_and_smooth(thin: Volume, thickness_mm: float) -> Volume:
    spacing = thin.grid.spacing_xyz_mm
    merged = round(thickness_mm / spacing[2])
    slabs = thin.hu[: len(thin.hu) // merged * merged].reshape(-1, merged, *thin.hu.shape[1:])
    hu = ndimage.gaussian_filter(slabs.mean(1), (0, *SMOOTH_KERNEL_MM / spacing[1::-1]))
    affine = thin.grid.affine.copy()
    affine[:3, 3] = thin.grid.to_patient((0, 0, (merged - 1) / 2))
    affine[:3, 2] *= merged
    return Volume(hu.round().astype(np.int16), Grid(hu.shape, affine))


def burden_percent(found: Segmentation) -> float:
    return 100 * np.count_nonzero(found.lesions) / np.count_nonzero(found.lobes)


def agreement(thin: Segmentation, thick: Segmentation) -> list[float]:
    lobes = resample_mask(thick.lobes, thick.image.grid, thin.image.grid)
    a, b, both = (
        np.bincount(labels.ravel(), minlength=len(Lobe) + 1)[1:]
        for labels in (thin.lobes, lobes, lobes[lobes == thin.lobes])
    )
    there = a > 0
    worst_percent = 100 * np.abs(b[there] / a[there] - 1).max()
    return [
        burden_percent(thin),
        burden_percent(thick),
        worst_percent,
        (2 * both[there] / (a + b)[there]).mean(),
    ]


def main(folders: list[Path]) -> None:
    """Folders of thin series may be given. The first is the one timed."""
    folders = folders or [path for path in [DATA / "dicom" / "covid-chest"] if path.is_dir()]
    scans = {folder.name: read_volume(folder) for folder in folders[:1]}
    scans = scans or {"phantom": make_phantom(spacing_xyz_mm=(0.7, 0.7, 1.25)).volume}
    (name, first), networks = next(iter(scans.items())), loading.load_networks()
    rows = []
    for precision in ("fastest", "float32"):
        if precision == "float32":
            for network in (networks.lungs, networks.lesions, networks.lobes):
                network.float()
        with watched() as used:
            seconds = timed(lambda: segment(first, networks))
        rows.append([networks.device, str(networks.lungs.head.weight.dtype), seconds, used.peak_gb])
    print_table(f"Segmenting {name}, warm", ["Device", "Precision", "Seconds", "Peak GB"], rows)

    scans |= {folder.name: read_volume(folder) for folder in folders[1:]}
    networks, rows = loading.load_networks(), []
    for name, scan in scans.items():
        thin = segment(scan, networks)
        for mm in (2.5, 5, 8):
            thick = thick_and_smooth(scan, mm)
            rows.append(
                [name, thick.grid.spacing_xyz_mm[2], *agreement(thin, segment(thick, networks))]
            )
    header = [
        "Scan",
        "Thick mm",
        "Thin burden %",
        "Thick burden %",
        "Worst lobe volume %",
        "Lobe Dice",
    ]
    print_table("Thin slices against thick, smooth ones made from them", header, rows)


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
