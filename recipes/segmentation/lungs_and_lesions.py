"""python -m recipes.segmentation.lungs_and_lesions DATA SERIES OUT

Writes OUT/lungs and OUT/lesions from the labelled data and the unlabelled real series.
"""

import csv
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from lobewise.segmentation.tasks import FLUID, LEFT, LESIONS, LUNGS, RIGHT
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.nifti import read_nifti
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_averaged, resample_mask
from recipes.segmentation.folders import codes, write_index, write_scan
from recipes.segmentation.rough_lungs import rough_lungs

LESION, LUNG = codes(LESIONS), codes(LUNGS)
EVERYWHERE = (-np.inf, np.inf)
# Per series, the side and z range (mm) of tumours, scars and other real opacities, read by a model
# from axial pictures. They teach nothing about lesions; the rest of the lung counts as clear.
OPACITIES: dict[str, list[tuple[int, tuple[float, float]]]] = {
    "4dlung-113": [(LEFT, (-1040, -910))],
    "abdomen-crlm": [],
    "cptac-lscc-00247": [(LEFT, (-140, -105))],
    "interobs-05": [(RIGHT, (-775, -705))],
    "lidc-0002": [(LEFT, (-295, -245))],
    "lidc-0003": [(LEFT, (-215, -185)), (RIGHT, (-185, -85))],
    "lidc-0004": [(LEFT, (-260, -110)), (RIGHT, (-265, -180))],
    "lidc-0005": [],
    "lidc-0314": [(RIGHT, EVERYWHERE)],
    "lung1-002": [(RIGHT, (-90, 105))],
    "lung1-005": [(RIGHT, (-70, np.inf))],
    "lung1-013": [(LEFT, (-530, np.inf))],
    "lung1-016": [(LEFT, (-np.inf, 0)), (RIGHT, (-np.inf, 25))],
    "lung1-018": [(RIGHT, (-80, -10))],
    "lung1-024": [(LEFT, (-np.inf, -40)), (RIGHT, (-25, 25))],
    "lung1-028": [(RIGHT, (-np.inf, -115)), (RIGHT, (-30, 35))],
    "lungdx-a0001": [(LEFT, (-250, -160))],
    "lungfcp-0001": [(LEFT, (25, 75)), (RIGHT, (45, 75))],
    "pancreas-cb-001": [],
    "radiogen-r01-001": [(RIGHT, (-80, -50))],
    "ricord1a-361-thin": [(LEFT, EVERYWHERE), (RIGHT, EVERYWHERE)],
    "ricord1b-425": [(LEFT, (-290, -225)), (RIGHT, (-290, -225))],
    "rider-1225316081": [(LEFT, (-150, -95))],
    "wb-tcga-thca": [(RIGHT, (-970, -925))],
}
# In these the opacities are large and reach the wall, so that no threshold finds the lung's border.
MASSES = ("4dlung", "interobs", "lidc-0314", "lung1", "lungdx", "ricord1a")
WITHOUT_LUNGS = ("head-tilt-ge", "phantom-tilt-philips")
# Scans that a network is only scored on. lidc-0314 has a large effusion, and no mask of it.
UNSEEN = {
    "lungs": ("lidc-0314", "ricord1a-361-thin"),
    "lesions": ("abdomen-crlm", "lidc-0004", "lidc-0314", "lungfcp-0001", "ricord1a-361-thin"),
}
# The first stage leaves out these patients and a third of the single slices', to be scored on them.
FOLD_0 = (
    *("cc1", "cc6", "cc9", "rp4", "rp29", "rp36", "lung1-016", "lung1-024"),
    *("cptac-lscc-00247", "lidc-0002", "lidc-0005", "radiogen-r01-001"),
)
AIRY_HU = -400  # Beside the lungs, anything denser is their wall.
LUNG_WIDTH_MM = 279  # the mean of the 357 lobe maps, for pictures that give no spacing


@dataclass(frozen=True)
class Scan:
    """Labels for either network, and how often each draws the scan."""

    name: str
    patient: str
    volume: Volume
    lungs: Mask | None
    lesions: Mask | None
    lung_weight: float
    lesion_weight: float


def labelled_volumes(folder: Path) -> Iterator[Scan]:
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        hu, grid = read_nifti(folder / f"{row['case']}_image.nii.gz")
        lesion, lung = (
            read_nifti(folder / f"{row['case']}_{k}.nii.gz")[0] for k in ("lesion", "lung")
        )
        volume = Volume(hu.astype(np.int16), grid)
        rough, unlabelled = rough_lungs(volume, lesion), lung == 255
        classed = row["labelled_by"] == "MedSeg"
        lesions = np.select(
            [classed & (lesion == 1), classed & (lesion == 2), lesion > 0, unlabelled, lung == 1],
            [
                LESION[k]
                for k in ("ground glass", "consolidation", "lesion", "not lesion", "clear lung")
            ],
        )
        inside = (lung == 1) | (lesion > 0) | (unlabelled & rough.lung)
        doubt = unlabelled & (rough.distance_mm < 3) & (hu < AIRY_HU)
        lungs = np.select([inside, doubt], [rough.side, LUNG["lung or background"]])
        weight = (1.5 if (lesion > 0).sum() > 10_000 else 0.5) if classed else 3.0
        yield Scan(
            row["case"], row["patient"], volume, lungs, lesions, 0.4 if classed else 0.8, weight
        )


def labelled_slices(folder: Path) -> Iterator[Scan]:
    for row in csv.DictReader((folder / "index.csv").read_text().splitlines()):
        name = f"{int(row['slice']):03d}"
        grey, lesion, lung = (
            np.array(Image.open(folder / f"{name}_{k}.png"))[None]
            for k in ("image", "lesion", "lung")
        )
        # The window is unknown: anchor it on the darkest clear lung or air, and on soft tissue.
        clear = grey[(lung > 0) & (lesion == 0)]
        dark = np.percentile(clear, 10) if clear.size > 500 else np.percentile(grey, 1)
        tissue = np.percentile(grey[(lung == 0) & (lesion == 0)], 60)
        hu = 20 + (grey - tissue) * (20 + 900) / (tissue - dark)
        width = bounding_box(lung)[2]
        pixel_mm = min(LUNG_WIDTH_MM / (width.stop - width.start), 230 / grey.shape[1] * 1.1)
        volume = Volume(
            hu.astype(np.float32), Grid.from_spacing(grey.shape, (pixel_mm, pixel_mm, 5))
        )
        lesions = np.select(
            [lesion == 1, lesion == 2, lesion == 3, lung > 0],
            [
                LESION[k]
                for k in ("ground glass", "consolidation", "pleural effusion", "clear lung")
            ],
        )
        yield Scan(f"slice_{name}", row["patient"], volume, None, lesions, 0, 0.15)


def unlabelled_series(folder: Path) -> Iterator[Scan]:
    for name in (*OPACITIES, *WITHOUT_LUNGS):
        scan = read_volume(folder / name)
        spacing = np.maximum(scan.grid.spacing_xyz_mm, LESIONS.spacing_xyz_mm)
        grid = Grid.from_bounds(*scan.grid.bounds_mm(), spacing)
        volume = Volume(resample_averaged(scan.hu, scan.grid, grid), grid)
        if name in WITHOUT_LUNGS:
            yield Scan(name, name, volume, np.zeros(grid.shape_zyx, np.uint8), None, 0.2, 0)
            continue
        rough = rough_lungs(volume)
        z_mm = grid.affine[2, 3] + spacing[2] * np.arange(grid.shape_zyx[0])[:, None, None]
        opaque = rough.nodules.copy()
        for side, (low, high) in OPACITIES[name]:
            opaque |= (rough.side == side) & (z_mm > low) & (z_mm < high) & (rough.distance_mm < 35)
        rim = rough.distance_mm < 3
        lesions = np.select(
            [rough.lung & opaque, opaque, rough.lung, rim],
            [LESION[k] for k in ("lung", "unlabelled", "clear lung", "not lesion")],
        )
        fat = ndimage.binary_opening((volume.hu > -200) & (volume.hu < -45), np.ones((1, 3, 3)))
        mass = opaque & ~fat & (volume.hu < 250) & name.startswith(MASSES)
        doubt = mass | rough.nodules | (rim & (volume.hu < AIRY_HU))
        lungs = np.select([rough.lung, doubt], [rough.side, LUNG["lung or background"]])
        if not (effusion := folder / f"{name}_effusion.nii.gz").exists():
            yield Scan(name, name, volume, lungs, lesions, 1, 0.9)
            continue
        fluid = resample_mask(*read_nifti(effusion), grid) > 0
        lungs[fluid] = FLUID + rough.side[fluid]
        lesions[rough.lung] = LESION["lung"]  # These lungs are nowhere surely clear.
        lesions[fluid] = LESION["pleural effusion"]
        yield Scan(name, name, volume, lungs, lesions, 1.3, 0.35)


def main(data: Path, series: Path, out: Path) -> None:
    entries: dict[str, list[dict[str, object]]] = {LUNGS.name: [], LESIONS.name: []}
    folds: dict[str, int] = {}
    for source in (
        labelled_volumes(data / "lesions"),
        labelled_slices(data / "lesion-slices"),
        unlabelled_series(series),
    ):
        for scan in source:
            dealt = len(folds) % 3 if scan.lungs is None else 1 + len(folds) % 2
            fold = folds.setdefault(scan.patient, 0 if scan.patient in FOLD_0 else dealt)
            for task, labels, weight in (
                (LUNGS, scan.lungs, scan.lung_weight),
                (LESIONS, scan.lesions, scan.lesion_weight),
            ):
                if labels is not None:
                    entries[task.name].append(
                        write_scan(
                            out / task.name,
                            scan.name,
                            scan.volume,
                            labels.astype(np.uint8),
                            weight=0 if scan.name in UNSEEN[task.name] else weight,
                            patient=scan.patient,
                            fold=fold,
                        )
                    )
    for task in (LUNGS, LESIONS):
        write_index(out / task.name, task, entries[task.name])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
