"""What a radiologist waits for: from the last slice that the PACS sends to the report."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.common import print_table, sample_series, watched
from tests.support.peers import storescu_command
from tests.support.service import Service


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
        print(f"`serve` was ready after {time.perf_counter() - start:.1f} s.")
        for name in ("first", "second", "third"):
            study = f"/api/v1/studies/{as_new_study(series, work / name)}"
            with watched(service.processes[0].pid, interval_s=0.1) as usage:
                subprocess.run(storescu_command(service.dicom_port, work / name, "-xs"), check=True)
                sent = time.perf_counter()
                report = service.http.get(f"{study}/report", params={"wait": 100}).json()
                waited_s = time.perf_counter() - sent
            assert report["scores"]["combined"]["trial"] is not None
            stages = report["provenance"]["timings_s"]
            rest_s = waited_s - sum(stages.values())
            rows.append([name, *stages.values(), rest_s, waited_s, usage.peak_gb])
        header = ["Study after a start", *stages, "The rest", "Total", "All processes, peak GB"]
        print_table(f"Seconds from the last slice of {series.name} to its report", header, rows)


def main() -> None:
    with TemporaryDirectory() as work:
        through_the_service(sample_series(Path(work)), Path(work))


if __name__ == "__main__":
    main()
