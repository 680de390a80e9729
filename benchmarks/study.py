"""The whole study: `lobewise.analyze` and every output, warm, by stage and beside the stock tools.

The stock baseline is SimpleITK reading and resampling, then pyradiomics at its fastest setting on
our own lesion mask. It segments nothing and writes nothing. Name further DICOM folders as
arguments to add them to the table of stages.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from benchmarks.common import print_table, sample_series, timed, watched
from lobewise.phantom.series import write_series
from lobewise.volume.grid import AIR_HU, Grid
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_averaged
from tests.reference.peer import HUANG_CROPPED, Peer

STAGES = ("read", "segment", "findings", "radiomics", "texture", "scores", "outputs")


def with_slices(volume: Volume, count: int) -> Volume:
    """The same chest, cut into another number of slices."""
    ratio = volume.grid.shape_zyx[0] / count
    affine = volume.grid.affine.copy()
    affine[:3, 3] = volume.grid.to_patient((0, 0, (ratio - 1) / 2))
    affine[:3, 2] *= ratio
    grid = Grid((count, *volume.grid.shape_zyx[1:]), affine)
    return Volume(resample_averaged(volume.hu, volume.grid, grid).astype(np.int16), grid)


def whole_body(volume: Volume) -> Volume:
    """The chest in a scan 1.7 m long, made by repeating its end slices."""
    step_mm, count = volume.grid.spacing_xyz_mm[2], volume.grid.shape_zyx[0]
    above = round(250 / step_mm)
    below = round(1700 / step_mm) - above - count
    affine = volume.grid.affine.copy()
    affine[:3, 3] = volume.grid.to_patient((0, 0, -below))
    hu = np.pad(volume.hu, [(below, above), (0, 0), (0, 0)], mode="edge")
    return Volume(hu, Grid(hu.shape, affine))


def run_ours(series: Path, out: Path) -> dict[str, float]:
    """Seconds by stage of the median of three warm runs, and the peak memory of the process."""
    import lobewise
    from lobewise.outputs import write_outputs

    def run() -> dict[str, float]:
        start = time.perf_counter()
        analysis = lobewise.analyze(series)
        analysed = time.perf_counter()
        write_outputs(analysis, out)
        end, report = time.perf_counter(), analysis.report
        return report.provenance.timings_s | {
            "outputs": end - analysed,
            "total": end - start,
            "slices": report.series.slice_count,
            "lesion_ml": report.lungs.lesion_ml,
        }

    with watched() as usage:
        runs = [run() for _ in range(4)][1:]
    return sorted(runs, key=lambda run: run["total"])[1] | {"peak_gb": usage.peak_gb}


def in_new_process(series: Path, out: Path) -> dict[str, float]:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(run_ours, series, out).result()


def read_and_resample(series: Path, lesions: Path) -> tuple[sitk.Image, sitk.Image]:
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series)))
    size = [round(n * mm) for n, mm in zip(image.GetSize(), image.GetSpacing(), strict=True)]
    grid = (image.GetOrigin(), (1.0, 1.0, 1.0), image.GetDirection())
    image = sitk.Resample(image, size, sitk.Transform(), sitk.sitkLinear, *grid, AIR_HU)
    mask = sitk.ReadImage(lesions) != 0
    return image, sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)


def compare_with_stock(name: str, series: Path, out: Path, ours: dict[str, float]) -> None:
    lesions = out / "lesions.nii.gz"
    reading_s = timed(lambda: read_and_resample(series, lesions), repeats=1)
    with Peer() as peer, watched(peer.process.pid) as usage:
        features = peer.extract(*read_and_resample(series, lesions), HUANG_CROPPED)
    stock_s = reading_s + peer.seconds
    print_table(
        f"The whole study: {name}, {ours['lesion_ml']:.0f} ml of lesion",
        ["", "Seconds", "Peak GB", "Times faster"],
        [
            ["SimpleITK reading and resampling", reading_s, "", ""],
            [f"pyradiomics, {len(features):,} features", peer.seconds, usage.peak_gb, ""],
            ["Stock tools together", stock_s, usage.peak_gb, 1.0],
            ["Lobewise, every output", ours["total"], ours["peak_gb"], stock_s / ours["total"]],
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("series", nargs="*", type=Path)
    parser.add_argument("--no-baseline", action="store_true", help="skip pyradiomics' minutes")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        work = Path(temporary)
        chest = sample_series(work)
        name = chest.name
        volume = read_volume(chest)
        cases = {name: chest}
        for case, make in {
            "as thick slices": lambda: with_slices(volume, 30),
            "as thin slices": lambda: with_slices(volume, 1000),
            "at whole-body length": lambda: whole_body(volume),
        }.items():
            cases[f"{name} {case}"] = work / case
            write_series(make(), work / case)
        cases |= {series.name: series for series in arguments.series}

        results = {case: in_new_process(path, work / "out" / case) for case, path in cases.items()}
        columns = ["slices", "lesion_ml", *STAGES, "total", "peak_gb"]
        print_table(
            "Seconds by stage",
            ["Series", "Slices", "Lesion ml", *map(str.capitalize, STAGES), "Total", "Peak GB"],
            [[case, *(row.get(key, "-") for key in columns)] for case, row in results.items()],
        )
        if not arguments.no_baseline:
            compare_with_stock(name, chest, work / "out" / name, results[name])


if __name__ == "__main__":
    main()
