"""The API's latency with 100,000 studies stored, alone and beside 200 waiting clients.

A real gateway process answers over loopback. The token is a reader's, so each request is looked
up in the database, and the first look at each report is flushed to the audit trail.
"""

import json
import random
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from http.client import HTTPConnection
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from sqlalchemy import func, insert, select, text

from benchmarks.common import print_table
from lobewise_services.access.roles import Role
from lobewise_services.access.tokens import create_token
from lobewise_services.store.database import Store
from lobewise_services.store.journal import count
from lobewise_services.store.tables import Change, ReportVersion, Status, Study, now
from tests.support import stores
from tests.support.chests import true_segmentation
from tests.support.dicom import phantom
from tests.support.environment import SEARCH_PATH, wait_until
from tests.support.gateway import analysed
from tests.support.servers import Postgres, is_listening
from tests.support.service import TOKEN, Service

STUDIES = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
SITES, WAITING, REQUESTS, WAKINGS, BATCH = 69, 200, 100, 20, 2000
FIRST_ID = 1000
LIST = "/api/v1/studies"
rng = random.Random(0)


def uid_of(number: int) -> str:
    return f"2.25.{number * 982_451_653 % 10**13}.{number}"


def any_number() -> int:
    return FIRST_ID + rng.randrange(STUDIES)


def fill(store: Store, total: int) -> int:
    """Copy the phantom's report into every study, one every two minutes. Returns its bytes."""
    first = analysed(store, true_segmentation(phantom()))
    (model,) = stores.rows(store, ReportVersion, first)
    shared = {c.name: getattr(model, c.name) for c in ReportVersion.__table__.c if c.name != "id"}
    for start in range(FIRST_ID, FIRST_ID + total, BATCH):
        studies, reports, changes = [], [], []
        for n in range(start, min(start + BATCH, FIRST_ID + total)):
            at = now() - timedelta(minutes=2 * (FIRST_ID + total - n))
            both = {"id": n, "site": f"site-{n % SITES}", "status": Status.REPORTED, "version": 1}
            studies.append(
                both
                | {"uid": uid_of(n), "folder": f"{n:032x}", "caller": "PACS", "created_at": at}
                | {"patient_id": f"P{n}", "patient_name": f"Phantom{n}^Synthetic"}
                | {"accession_number": f"A{n}", "lesion_percent": round(rng.uniform(0, 70), 2)}
            )
            reports.append(shared | {"study_id": n, "created_at": at})
            changes.append(both | {"study_id": n, "study_uid": uid_of(n), "at": at})
        with store.write() as session:
            for table, rows in ((Study, studies), (ReportVersion, reports), (Change, changes)):
                session.execute(insert(table), rows)
    with store.write() as session:
        count(session, "changes", session.scalar(select(func.max(Change.id))))
        if store.engine.name == "postgresql":
            session.execute(text("ANALYZE"))  # As autovacuum would have, long since.
    return len(model.body)


class Client(HTTPConnection):
    def __init__(self, port: int, token: str) -> None:
        super().__init__("127.0.0.1", port, timeout=120)
        self.authorization = {"Authorization": f"Bearer {token}"}

    def ask(self, address: str) -> None:
        self.request("GET", address, headers=self.authorization)

    def answer(self) -> bytes:
        response = self.getresponse()
        body = response.read()
        assert response.status == 200, (response.status, body)
        return body

    def milliseconds(self, template: str, requests: int = REQUESTS) -> list[float]:
        """Each request is about another study. The first is not counted."""
        self.close()  # It may have been idle for longer than the gateway keeps a connection.
        taken = []
        for number in (any_number() for _ in range(requests + 1)):
            start = time.perf_counter()
            self.ask(template.format(n=number, uid=uid_of(number)))
            self.answer()
            taken.append(1000 * (time.perf_counter() - start))
        return taken[1:]


@contextmanager
def waiting(service: Service, token: str, addresses: list[str]) -> Iterator[list[Client]]:
    """Clients whose long polls the gateway is holding."""

    def held() -> float:
        lines = service.http.get("/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith("lobewise_http_lo"))

    with ExitStack() as stack:
        before = held()
        clients = [
            stack.enter_context(closing(Client(service.http_port, token))) for _ in addresses
        ]
        for client, address in zip(clients, addresses, strict=True):
            client.ask(address)
        wait_until(lambda: held() >= before + len(clients))
        time.sleep(0.2 + rng.uniform(0, 0.05))  # Until they sleep, at any phase of the follower.
        yield clients


def feed_wake_ms(service: Service, token: str, clients: int) -> float:
    """From the commit of a report version to the last answer to the clients that wait for it."""
    store = service.store
    with store.read() as session:
        newest = session.scalar(select(func.max(Change.id)))
    with waiting(service, token, [f"/api/v1/changes?since={newest}&wait=100"] * clients) as polls:
        stores.sign_report(store, uid_of(any_number()))
        start = time.perf_counter()
        for poll in polls:
            assert json.loads(poll.answer())["items"]
        return 1000 * (time.perf_counter() - start)


def report_wake_ms(service: Service, token: str) -> float:
    """The same for one client that waits for a study's next version."""
    uid = uid_of(any_number())
    version = stores.study(service.store, uid).version + 1
    with waiting(service, token, [f"/api/v1/studies/{uid}/report?version={version}&wait=100"]) as (
        poll,
    ):
        stores.sign_report(service.store, uid)
        start = time.perf_counter()
        poll.answer()
        return 1000 * (time.perf_counter() - start)


def measure(name: str, folder: Path, **settings: str) -> None:
    # `analysed` moves the clock by hand, and expects these periods.
    service = Service(folder, settle_s=stores.SETTLE_S, quiet_s=stores.QUIET_S, **settings)
    with closing(service.store) as store:
        report_bytes = fill(store, STUDIES)
        service.launch("gateway")
        try:
            wait_until(lambda: is_listening(service.http_port))
            time_requests(name, service, report_bytes)
        finally:
            service.stop()


def time_requests(name: str, service: Service, report_bytes: int) -> None:
    token = create_token(service.store, "reader", [Role.READER])
    at_one_site = create_token(service.store, "local reader", [Role.READER], "site-7")
    reader, local, admin = (Client(service.http_port, each) for each in (token, at_one_site, TOKEN))
    cases = {
        "List, newest first": (reader, LIST),
        "List, any page": (reader, LIST + "?cursor={n}_0"),
        "List, most severe first": (reader, LIST + "?sort=severity"),
        "List of one site, most severe first": (local, LIST + "?sort=severity"),
        "List by accession number": (reader, LIST + "?accession_number=A{n}"),
        "Change feed, 100 entries": (reader, "/api/v1/changes?since={n}"),
        "Report": (reader, LIST + "/{uid}/report"),
    }
    untargeted = {
        "Search for part of a name": LIST + "?search=tom{n}",
        "Study": LIST + "/{uid}",
        "Queue page": "/api/v1/queue",
        "Metrics": "/metrics",
    }
    alone = {case: client.milliseconds(address) for case, (client, address) in cases.items()}
    others = [(case, median(admin.milliseconds(each, 10))) for case, each in untargeted.items()]
    with waiting(service, token, [f"{LIST}/1.2.{n}/report?wait=600" for n in range(WAITING)]):
        beside = {case: client.milliseconds(address) for case, (client, address) in cases.items()}
        wakings = [report_wake_ms(service, token) for _ in range(WAKINGS)]
    crowd = [feed_wake_ms(service, token, WAITING) for _ in range(3)]
    print_table(
        f"{name}: {STUDIES:,} studies, reports of {report_bytes / 1000:.0f} kB (target: 20 ms)",
        ["Request", "Median, ms", "95th percentile, ms", f"Median beside {WAITING} waiting, ms"],
        [
            (case, median(taken), quantiles(taken, n=20)[-1], median(beside[case]))
            for case, taken in alone.items()
        ],
    )
    print_table(
        f"{name}: from a report's commit to the long poll's answer (target: 300 ms)",
        ["Waiting for it", "Median, ms", "Longest, ms"],
        [
            (f"One of {WAITING + 1} clients", median(wakings), max(wakings)),
            (f"All {WAITING}, on the change feed; the last answer", median(crowd), max(crowd)),
        ],
    )
    print_table(f"{name}: other requests", ["Request", "Median, ms"], others)


def main() -> None:
    with TemporaryDirectory() as folder:
        measure("SQLite", Path(folder))
    if shutil.which("initdb", path=SEARCH_PATH):
        with TemporaryDirectory() as folder, Postgres() as server:
            measure("PostgreSQL", Path(folder), database_url=server.new_database())


if __name__ == "__main__":
    main()
