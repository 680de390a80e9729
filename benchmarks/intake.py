"""C-STORE intake beside Orthanc: images a second from one `storescu`, and from eight at once.

Both receivers flush each file before they answer. Lobewise runs its listener and its scheduler,
which reads the headers; it has no worker, since Orthanc analyses nothing either.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from pydicom import Dataset, dcmread
from pydicom.uid import generate_uid
from sqlalchemy import func, select

from benchmarks.common import DATA, print_table
from lobewise_services.store.tables import Instance
from tests.support.environment import wait_until
from tests.support.peers import storescu_command
from tests.support.servers import Orthanc
from tests.support.service import Service

ROUNDS = 9
CASES = [
    # Senders, slices from each, and whether storescu turns Nagle's algorithm off.
    (1, None, True),
    (8, None, True),
    (1, 40, False),
]


def uncompressed_slices() -> list[Dataset]:
    folder = DATA / "dicom" / "covid-chest"
    if not folder.is_dir():
        from lobewise.phantom.chest import make_phantom
        from lobewise.phantom.series import make_datasets

        return make_datasets(make_phantom(spacing_xyz_mm=(0.7, 0.7, 1.25)).volume)
    slices = [dcmread(path) for path in sorted(folder.iterdir())]
    for each in slices:
        each.decompress()
    return slices


def write_new_study(slices: list[Dataset], folder: Path) -> Path:
    """Fresh UIDs, because either receiver would answer a duplicate without storing it."""
    folder.mkdir(exist_ok=True)
    study, series = generate_uid(), generate_uid()
    for number, each in enumerate(slices):
        each.StudyInstanceUID, each.SeriesInstanceUID = study, series
        each.SOPInstanceUID = each.file_meta.MediaStorageSOPInstanceUID = generate_uid()
        each.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)
    return folder


def seconds_to_send(port: int, folders: list[Path], no_delay: bool) -> float:
    environment = os.environ | {"TCP_NODELAY": str(int(no_delay))}
    os.sync()
    start = time.perf_counter()
    senders = [subprocess.Popen(storescu_command(port, each), env=environment) for each in folders]
    if any([sender.wait() for sender in senders]):  # noqa: C419  Wait for all of them.
        raise SystemExit("a sender failed")
    return time.perf_counter() - start


def indexed(service: Service) -> int:
    with service.store.read() as session:
        return session.scalar(select(func.count()).select_from(Instance))


def compare(slices: list[Dataset], senders: int, no_delay: bool, work: Path) -> list[object]:
    images = senders * len(slices)
    ours, theirs = [], []
    with Orthanc() as orthanc, Service(work, ("listener",)) as service:
        service.launch("scheduler")
        for done in range(images, (ROUNDS + 1) * images, images):
            folders = [write_new_study(slices, work / str(n)) for n in range(senders)]
            theirs.append(images / seconds_to_send(orthanc.port, folders, no_delay))
            ours.append(images / seconds_to_send(service.dicom_port, folders, no_delay))
            wait_until(lambda done=done: indexed(service) == done)
            assert orthanc.http.get("/statistics").json()["CountInstances"] == done
    ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
    ratio = f"{median(ratios):.2f} ({min(ratios):.1f} to {max(ratios):.1f})"
    return [senders, "off" if no_delay else "on", images, median(ours), median(theirs), ratio]


def while_analysing(slices: list[Dataset], work: Path) -> list[list[object]]:
    """One sender to the whole service: first with its worker idle, then with it busy."""
    folders = [write_new_study(slices, work / str(n)) for n in range(6)]
    with Service(work) as service:
        idle_s = seconds_to_send(service.dicom_port, folders[:1], True)
        wait_until(lambda: is_analysing(service))
        busy_s = median(seconds_to_send(service.dicom_port, [each], True) for each in folders[1:])
        assert is_analysing(service)
    return [["idle", len(slices) / idle_s], ["analysing", len(slices) / busy_s]]


def is_analysing(service: Service) -> bool:
    return bool(service.http.get("/api/v1/studies", params={"status": "running"}).json()["items"])


def main() -> None:
    os.environ["TCP_NODELAY"] = "1"  # Orthanc's DCMTK reads this; without it, it is far slower.
    slices, rows = uncompressed_slices(), []
    for senders, count, no_delay in CASES:
        with tempfile.TemporaryDirectory() as work:
            rows.append(compare(slices[:count], senders, no_delay, Path(work)))
    print_table(
        f"Intake of {slices[0].Columns} px slices, uncompressed (median of {ROUNDS} rounds)",
        ["Senders", "Sender's Nagle", "Images", "Lobewise /s", "Orthanc /s", "Ratio (range)"],
        rows,
    )
    with tempfile.TemporaryDirectory() as work:
        rows = while_analysing(slices, Path(work))
    print_table("Intake by `lobewise serve`, one sender", ["The worker is", "Images /s"], rows)


if __name__ == "__main__":
    main()
