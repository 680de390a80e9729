"""Radiomics beside pyradiomics and flash-radiomics: time, memory, growth and start-up.

The peers take about three minutes on the large lesion. `--no-peers` leaves them out.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from benchmarks.common import DATA, print_table, timed, watched
from lobewise.phantom.chest import make_phantom
from lobewise.radiomics import extract, extract_arrays
from lobewise.radiomics.contourlet import texture_features
from tests.reference.cases import as_image, at_one_mm, nearest_voxels
from tests.reference.peer import HUANG_CROPPED, Peer, disagreements

PEERS = {"pyradiomics 3.0.1": "radiomics", "flash-radiomics 1.0.0": "flash_radiomics"}
GROWTH_ML = (30, 300, 1000, 3000)


def large_lesion() -> tuple[str, sitk.Image, sitk.Image]:
    """A name, and a chest CT at 1 mm with its lesion mask."""
    case = DATA / "lesions" / "coronacases_001"
    if DATA.is_dir():
        image, mask = (sitk.ReadImage(f"{case}_{part}.nii.gz") for part in ("image", "lesion"))
        return case.name, *at_one_mm(image, mask)
    phantom = make_phantom()
    spacing = phantom.volume.grid.spacing_xyz_mm.tolist()
    image, mask = as_image(phantom.volume.hu, spacing), as_image(phantom.lesions, spacing)
    return "the phantom", *at_one_mm(image, mask)


def millilitres(mask: sitk.Image) -> int:
    return round(np.count_nonzero(sitk.GetArrayViewFromImage(mask)) / 1000)


def run_command(folder: Path, environment: dict[str, str] | None = None) -> tuple[float, float]:
    """Seconds and peak gigabytes of `lobewise radiomics` on the folder's image and mask."""
    command = [sys.executable, "-m", "lobewise_cli", "radiomics", "image.nii", "mask.nii"]
    process = subprocess.Popen(
        [*command, "--out", "features.json"], cwd=folder, env=environment, stdout=subprocess.DEVNULL
    )
    with watched(process.pid) as usage:
        if process.wait():
            raise RuntimeError("lobewise radiomics failed")
    assert len(json.loads((folder / "features.json").read_text())) == 1316
    return usage.seconds, usage.peak_gb


def save(folder: Path, image: sitk.Image, mask: sitk.Image) -> None:
    sitk.WriteImage(image, folder / "image.nii")
    sitk.WriteImage(mask, folder / "mask.nii")


def beside_peers(name: str, image: sitk.Image, large: sitk.Image, folder: Path) -> None:
    small = nearest_voxels(large, 5000)
    rows = []
    for mask, repeats in ((small, 3), (large, 1)):
        lesion = f"{millilitres(mask)} ml"
        seconds = timed(partial(extract, image, mask), repeats=5)
        save(folder, image, mask)
        peak_gb, peer_rows, reference = run_command(folder)[1], [], None
        for engine, package in PEERS.items():
            with Peer(package) as peer, watched(peer.process.pid) as usage:
                peer.extract(image, small, HUANG_CROPPED)
                times = []
                for _ in range(repeats):
                    theirs = peer.extract(image, mask, HUANG_CROPPED)
                    times.append(peer.seconds)
            reference = reference or theirs
            equal = len(reference) - len(disagreements(theirs, reference, original=1e-3))
            best = min(times)
            peer_rows.append([lesion, engine, best, best / seconds, usage.peak_gb, equal])
        # The peers' crop cuts off some of the LoG's reach, so equality is judged on the same crop.
        cropped = extract(image, mask, HUANG_CROPPED)
        equal = len(reference) - len(disagreements(cropped, reference))
        rows += [[lesion, "Lobewise", seconds, 1, peak_gb, equal], *peer_rows]
    header = ["Lesion", "Engine", "Seconds", "Times ours", "Peak GB", "Equal to pyradiomics"]
    print_table(f"1,316 features of {name} at 1 mm, warm", header, rows)


def growth(image: sitk.Image, mask: sitk.Image, folder: Path) -> None:
    """Smaller lesions are part of the large one, and larger ones are it grown outwards."""
    outside = sitk.GetArrayViewFromImage(mask) == 0
    nearest_first = np.argsort(ndimage.distance_transform_edt(outside), axis=None, kind="stable")
    rows = []
    for volume_ml in GROWTH_ML:
        grown = np.zeros(outside.shape, np.uint8)
        grown.flat[nearest_first[: max(volume_ml, millilitres(mask)) * 1000]] = 1
        lesion = nearest_voxels(as_image(grown), volume_ml * 1000)
        lesion.CopyInformation(image)
        seconds = timed(partial(extract, image, lesion))
        save(folder, image, lesion)
        rows.append([volume_ml, seconds, 1000 * seconds / volume_ml, run_command(folder)[1]])
    print_table("Growth with the lesion", ["Lesion ml", "Seconds", "ms per ml", "Peak GB"], rows)


def start_up(image: sitk.Image, mask: sitk.Image, folder: Path) -> None:
    save(folder, image, mask)
    warm = timed(partial(extract, folder / "image.nii", folder / "mask.nii"))
    # A cache away from the source, which is where a read-only install keeps it.
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    first = run_command(folder, environment)[0]
    cached = float(np.median([run_command(folder, environment)[0] for _ in range(3)]))
    rows = [
        ["`extract` on the files, warm", warm, 0],
        ["The command, kernels cached", cached, cached - warm],
        ["The command's first run, compiling", first, first - warm],
    ]
    print_table("`lobewise radiomics` as a whole process", ["Run", "Seconds", "Over warm"], rows)


def slices(image: sitk.Image, mask: sitk.Image) -> None:
    values, lesion = sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(mask)
    largest = np.argsort(lesion.sum(axis=(1, 2)))[-5:]
    rows = [
        [name, timed(lambda f=features: [f(values[z], lesion[z]) for z in largest])]
        for name, features in (
            ("Wu's 14 contourlet features", texture_features),
            ("The 660 features of a 2D image", partial(extract_arrays, spacing_xyz_mm=(1, 1))),
        )
    ]
    print_table("The five 1 mm slices with the most lesion", ["Features", "Seconds"], rows)


def main() -> None:
    name, image, mask = large_lesion()
    with tempfile.TemporaryDirectory() as folder:
        if "--no-peers" not in sys.argv:
            beside_peers(name, image, mask, Path(folder))
        growth(image, mask, Path(folder))
        start_up(image, mask, Path(folder))
    slices(image, mask)


if __name__ == "__main__":
    main()
