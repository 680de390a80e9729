"""Reading a series beside SimpleITK, and writing the report's forms beside plain highdicom."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import highdicom as hd
import numpy as np
import pydicom
import SimpleITK as sitk

from benchmarks.common import DATA, print_table, watched
from lobewise.forms.encapsulated import wrap_pdf
from lobewise.forms.evidence import Evidence
from lobewise.forms.pdf import render_pdf
from lobewise.forms.pictures import draw_pictures
from lobewise.forms.seg import write_seg
from lobewise.forms.sr import render_sr
from lobewise.phantom.series import write_series
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_linear, resample_mask
from tests.support.dicom import phantom
from tests.support.reports import phantom_report, segmented

SPACING_MM = (1.4, 1.3, 2.0)


def measure(work: Callable[[], object], clock: Callable[[], float]) -> tuple[float, float]:
    """The median seconds of three warm calls, and the megabytes that one adds at its peak."""
    with watched() as idle:
        pass
    with watched() as busy:
        work()
    seconds = []
    for _ in range(3):
        start = clock()
        work()
        seconds.append(clock() - start)
    return median(seconds), 1000 * (busy.peak_gb - idle.peak_gb)


def read_with_simpleitk(folder: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def seg_with_highdicom(files: list[Path], ours: Path, lobes, lesions) -> None:
    images = [pydicom.dcmread(path, stop_before_pixels=True) for path in files]
    masks = np.stack([lobes == n for n in range(1, 6)] + [lesions == n for n in (1, 2)], axis=-1)
    segments = pydicom.dcmread(ours, stop_before_pixels=True).SegmentSequence
    descriptions = [hd.seg.SegmentDescription.from_dataset(segment) for segment in segments]
    identity = (hd.UID(), 1, hd.UID(), 1, "maker", "model", "1", "1")
    seg = hd.seg.Segmentation(images, masks, "BINARY", descriptions, *identity)
    seg.save_as(ours.with_name("peer.dcm"))


def form_timings(folder: Path, lobes, lesions, clock: Callable[[], float], peer: bool) -> list:
    volume = read_volume(folder)
    report, path = phantom_report(volume, SPACING_MM), folder.with_suffix(".dcm")
    seg = partial(write_seg, path, report, volume.source, lobes, lesions)
    pictures = partial(draw_pictures, report, segmented(SPACING_MM, 1.0)[0])
    evidence = Evidence(source=volume.source, seg=seg(), pictures=pictures())
    pdf = partial(render_pdf, report, evidence)
    others = (pictures, partial(render_sr, report, evidence), pdf)
    wrapper = partial(wrap_pdf, pdf(), report, evidence)
    seconds = [measure(form, clock)[0] for form in (seg, *others, wrapper)]
    stock = partial(seg_with_highdicom, sorted(folder.iterdir()), path, lobes, lesions)
    peer_s = measure(stock, clock)[0] if peer else "-"
    return [len(lobes), *seconds, sum(seconds), peer_s, path.stat().st_size / 1e6]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    clock = time.process_time if parser.parse_args().cpu else time.perf_counter
    chest, reading, writing = phantom(SPACING_MM, burden=1.0), [], []

    def compare_reading(name: str, folder: Path) -> None:
        ours_s, ours_mb = measure(partial(read_volume, folder), clock)
        peer_s, peer_mb = measure(partial(read_with_simpleitk, folder), clock)
        reading.append([name, ours_s, peer_s, peer_s / ours_s, ours_mb, peer_mb])

    if (real := DATA / "dicom" / "covid-chest").is_dir():
        compare_reading("covid-chest, 248 slices, JPEG Lossless", real)
    low, high = chest.volume.grid.bounds_mm()
    for slices in (30, 250, 1000):
        grid = Grid.from_bounds(low, high, (high - low) / (512, 512, slices))
        with TemporaryDirectory() as temporary:
            hu = resample_linear(chest.volume.hu, chest.volume.grid, grid)
            write_series(Volume(hu, grid), folder := Path(temporary) / "series")
            del hu
            compare_reading(f"phantom, {slices} slices, uncompressed", folder)
            masks = (
                resample_mask(m, chest.volume.grid, grid) for m in (chest.lobes, chest.lesions)
            )
            writing.append(form_timings(folder, *masks, clock, peer=slices <= 250))
    print_table(
        "Reading a series of 512 x 512 pixels",
        ["Series", "Lobewise s", "SimpleITK s", "Times faster", "Lobewise MB", "SimpleITK MB"],
        reading,
    )
    forms = ["SEG", "Pictures", "SR", "PDF", "DICOM PDF", "All"]
    print_table(
        "Seconds to write the phantom's report",
        ["Slices", *forms, "SEG by highdicom alone", "SEG MB"],
        writing,
    )


if __name__ == "__main__":
    main()
