"""What a user waits for: from the last slice to the report, each download, and whole commands."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.common import DATA, print_table, timed, watched
from lobewise.phantom.chest import make_phantom
from lobewise.phantom.series import write_series
from tests.support.peers import storescu_command
from tests.support.service import Service

DOWNLOADS = ("report.pdf", "sr.dcm", "seg.dcm", "features.csv")


def as_new_study(series: Path, folder: Path) -> str:
    folder.mkdir()
    study_uid, series_uid = generate_uid(), generate_uid()
    for path in series.iterdir():
        instance = dcmread(path)
        instance.StudyInstanceUID, instance.SeriesInstanceUID = study_uid, series_uid
        instance.save_as(folder / path.name)
    return study_uid


def through_the_service(series: Path, work: Path) -> None:
    start, rows = time.perf_counter(), []
    with Service(work / "service") as service:
        waits = [["`serve` until ready", time.perf_counter() - start]]
        for name in ("first", "second", "third"):
            study = f"/api/v1/studies/{as_new_study(series, work / name)}"
            with watched(service.processes[0].pid, interval_s=0.1) as usage:
                subprocess.run(storescu_command(service.dicom_port, work / name, "-xs"), check=True)
                sent = time.perf_counter()
                report = service.http.get(f"{study}/report", params={"wait": 100}).json()
                waited_s = time.perf_counter() - sent
            assert report["scores"]["combined"]["probability"] is not None
            stages = report["provenance"]["timings_s"]
            rest_s = waited_s - sum(stages.values())
            rows.append([name, *stages.values(), rest_s, waited_s, usage.peak_gb])
        header = ["Study after a start", *stages, "The rest", "Total", "All processes, peak GB"]
        print_table(f"Seconds from the last slice of {series.name} to its report", header, rows)

        def once(method: str, route: str, **options) -> float:
            def request() -> None:
                service.http.request(method, f"{study}/{route}", **options).raise_for_status()

            return timed(request, repeats=1, warm_up=False)

        waits += [[f"First `GET {name}`", once("GET", name)] for name in DOWNLOADS]
        waits.append(["`PUT signs`, scored again", once("PUT", "signs", json={"halo": True})])
    print_table("Requests", ["Step", "Seconds"], waits)


def commands(series: Path, work: Path) -> None:
    (work / "signs.json").write_text('{"ground_glass": true, "fever": true}')
    rows = []
    for words in (
        ["--help"],
        ["score", "signs.json"],
        ["token", "create", "reader", "--role", "reader"],
        ["analyze", series, "--out", "results"],
    ):
        command = [sys.executable, "-m", "lobewise_cli", *words]
        process = subprocess.Popen(command, cwd=work, stdout=subprocess.DEVNULL)
        with watched(process.pid, interval_s=0.05) as usage:
            if process.wait():
                raise SystemExit(f"{words[0]} failed")
        rows.append([f"`lobewise {words[0]}`", usage.seconds, usage.peak_gb])
    print_table("Whole commands, start-up included", ["Command", "Seconds", "Peak GB"], rows)


def main() -> None:
    with TemporaryDirectory() as name:
        work, series = Path(name), DATA / "dicom" / "covid-chest"
        if not series.is_dir():
            series = work / "phantom"
            write_series(make_phantom(spacing_xyz_mm=(0.7, 0.7, 1.25)).volume, series)
        through_the_service(series, work)
        commands(series, work)


if __name__ == "__main__":
    main()
