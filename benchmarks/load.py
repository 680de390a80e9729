"""100 studies from 8 senders while 50 clients poll, on Redis and PostgreSQL with two workers.

The studies are phantoms of 5 mm slices, half of them with clear lungs, so that the run stays short.
Real series take longer to read and to write out: benchmarks/study.py times those.
"""

import argparse
import os
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from pydicom.uid import generate_uid
from sqlalchemy import select

from benchmarks.common import print_table
from lobewise.phantom.chest import make_phantom
from lobewise.phantom.series import write_series
from lobewise_services.store.tables import Change, Event, Instance, ReportVersion, Status
from tests.support.peers import storescu_command
from tests.support.servers import Postgres, Redis
from tests.support.service import ROLES, Service

SENDERS, CLIENTS, WORKERS = 8, 50, 2
POLL_EVERY_S = 2.0
SPACING_MM = (1.4, 1.4, 5.0)
HOSPITALS = 69
# Assumptions of the projection, not measurements.
STUDIES_A_DAY = (10, 30, 100)
BUSIEST_HOUR_SHARE = 0.15
UTILISATION = 0.7


def write_studies(count: int, folder: Path) -> dict[str, Path]:
    """Every other patient has clear lungs."""
    volumes = [make_phantom(seed, SPACING_MM, burden=seed % 2).volume for seed in range(4)]
    studies = {generate_uid(): folder / str(number) for number in range(count)}
    for number, (uid, path) in enumerate(studies.items()):
        write_series(volumes[number % 4], path, StudyInstanceUID=uid, PatientID=str(number))
    return studies


def poll(service: Service, number: int, uids: list[str], done: threading.Event) -> list[float]:
    """One workstation: the worklist, then a report, in turn. Returns each answer's seconds."""
    seconds = []
    done.wait(POLL_EVERY_S * number / CLIENTS)
    while not done.is_set():
        uid = uids[(number + len(seconds)) % len(uids)]
        route = f"/api/v1/studies/{uid}/report" if len(seconds) % 2 else "/api/v1/studies"
        start = time.perf_counter()
        status = service.http.get(route).status_code
        seconds.append(time.perf_counter() - start)
        assert status in (200, 202, 404), status
        done.wait(POLL_EVERY_S)
    return seconds


def column(service: Service, query) -> list:
    with service.store.read() as session:
        return list(session.scalars(query))


def watch_memory(service: Service, count: int, deadline: float) -> list[dict[str, float]]:
    """Each role's largest process in MB, at its peak between one finished study and the next."""
    roles = {role: service.find(role) for role in ROLES}
    peaks = [dict.fromkeys(roles, 0.0) for _ in range(count)]
    while (finished := len(column(service, select(Change.id)))) < count:
        assert time.monotonic() < deadline, f"only {finished} studies finished in time"
        for role, processes in roles.items():
            resident_mb = max(process.memory_info().rss for process in processes) / 1e6
            peaks[finished][role] = max(peaks[finished][role], resident_mb)
        time.sleep(0.25)
    return peaks


def run(service: Service, studies: dict[str, Path], limit_s: float) -> None:
    def send(folder: Path) -> None:
        subprocess.run(storescu_command(service.dicom_port, folder), check=True)

    count, done, start = len(studies), threading.Event(), time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as clients, ThreadPoolExecutor(SENDERS) as senders:
        polls = [clients.submit(poll, service, n, list(studies), done) for n in range(CLIENTS)]
        sent = senders.map(send, studies.values())
        try:
            peaks = watch_memory(service, count, start + limit_s)
        finally:
            done.set()
        per_hour = count / (time.monotonic() - start) * 3600
        list(sent)
    answers_ms = [1000 * seconds for client in polls for seconds in client.result()]

    files = sum(len(list(folder.iterdir())) for folder in studies.values())
    stored = len(column(service, select(Instance.file)))
    outcomes = Counter(column(service, select(Change.status)))
    reported = len(set(column(service, select(ReportVersion.study_id))))
    shares = Counter(column(service, select(Event.actor).filter_by(kind="running")))
    print_table(
        f"Load: {count} studies, {SENDERS} senders, {CLIENTS} clients, {os.cpu_count()} cores",
        ["Measure", "Value"],
        [
            ["Instances sent, stored", f"{files}, {stored}"],
            ["Studies reported, report versions", f"{reported}, {outcomes[Status.REPORTED]}"],
            ["Analyses by each worker", ", ".join(map(str, shares.values()))],
            ["Studies an hour", per_hour],
            ["API answers", len(answers_ms)],
            ["API median, ms", median(answers_ms)],
            ["API 99th percentile, ms", quantiles(answers_ms, n=100)[-1]],
        ],
    )
    quarters = [peaks[count * n // 4 : count * (n + 1) // 4] for n in range(4)]
    print_table(
        "Peak resident MB of one process, by quarter of the run",
        ["Role", "1", "2", "3", "4"],
        [[role, *(max(peak[role] for peak in part) for part in quarters)] for role in ROLES],
    )
    print_projection(per_hour / os.cpu_count())
    if (stored, reported, outcomes.total()) != (files, count, count):
        raise SystemExit("something was lost or reported twice")


def print_projection(per_core_hour: float) -> None:
    peaks = [round(HOSPITALS * daily * BUSIEST_HOUR_SHARE) for daily in STUDIES_A_DAY]
    print_table(
        f"A projection for {HOSPITALS} hospitals at this run's rate, not a measurement",
        ["Chest CTs a hospital a day", "Studies in the busiest hour", "Cores"],
        [
            [daily, peak, int(peak / UTILISATION / per_core_hour) + 1]
            for daily, peak in zip(STUDIES_A_DAY, peaks, strict=True)
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    count = parser.parse_args().studies
    cores_each = str(max(os.cpu_count() // WORKERS, 1))
    os.environ |= {"OMP_NUM_THREADS": cores_each, "NUMBA_NUM_THREADS": cores_each}
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        studies = write_studies(count, work / "studies")
        redis, postgres = stack.enter_context(Redis()), stack.enter_context(Postgres())
        commands = (*ROLES, *["worker"] * (WORKERS - 1))
        service = Service(work, commands, broker_url=redis.url, database_url=postgres.url())
        run(stack.enter_context(service), studies, limit_s=120 + 30 * count)


if __name__ == "__main__":
    main()
