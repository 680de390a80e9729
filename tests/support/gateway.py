"""A real gateway on a thread, over a store whose studies the test moves along by hand."""

import threading
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Self
from uuid import uuid4

import httpx
from pydicom.uid import generate_uid
from sqlalchemy import select

from lobewise.phantom.series import make_datasets
from lobewise.segmentation.result import Segmentation
from lobewise.volume.dicom import load_series
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise_gateway.server import Server, listen
from lobewise_services.access.roles import Role
from lobewise_services.access.tokens import create_token
from lobewise_services.settings import Settings
from lobewise_services.store.tables import Status, Study
from lobewise_services.studies import leases, results
from lobewise_services.studies.erasure import erase
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.unreported import fail, skip
from tests.support import stores
from tests.support.environment import free_port, wait_until

TOKEN = "a-token-that-only-these-tests-use"


class Gateway:
    """Keywords are settings. `http` is a client with every role."""

    def __init__(self, folder: Path, **settings) -> None:
        defaults = {"http_port": free_port(), "api_token": TOKEN}
        self.store = stores.open_store(folder, **defaults | settings)
        self.settings: Settings = self.store.settings
        scheme = "https" if self.settings.http_tls_cert_file else "http"
        self.url = f"{scheme}://127.0.0.1:{self.settings.http_port}"
        self.server = Server(self.settings)
        self.context = self.server.config.app.state.context
        self._thread = threading.Thread(target=self.server.run, args=([listen(self.settings)],))
        self._clients = ExitStack()
        self.http = self.client(TOKEN)

    def __enter__(self) -> Self:
        self._thread.start()
        wait_until(lambda: self.server.started)
        return self

    def __exit__(self, *_) -> None:
        self._clients.close()
        self.server.should_exit = True
        self._thread.join()
        self.store.close()

    def client(self, token: str | None = None, **options) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options = {"verify": False, "timeout": 60, "trust_env": False} | options
        client = httpx.Client(base_url=self.url, headers=headers, **options)
        return self._clients.enter_context(client)

    def token(self, *roles: str, site: str | None = None, name: str | None = None) -> str:
        return create_token(self.store, name or uuid4().hex, list(map(Role, roles)), site)

    def as_role(self, *roles: str, **options) -> httpx.Client:
        return self.client(self.token(*roles, **options))

    def erase_all(self) -> None:
        with self.store.read() as session:
            uids = session.scalars(select(Study.uid)).all()
        for uid in uids:
            erase(self.store, uid)


def path(uid: str, rest: str = "") -> str:
    return f"/api/v1/studies/{uid}/{rest}".rstrip("/")


def queued(store, sender=stores.PACS, **attributes) -> str:
    uid = stores.receive(store, stores.new_series(**attributes), sender)
    stores.age(store, uid, stores.SETTLE_S)
    return uid


def reported(store, site="PACS", lesion_ml=50.0, forms=False, **attributes) -> str:
    files, sender = stores.new_series(**attributes), stores.Sender("PACS", site)
    return stores.reported(store, files, sender, lesion_ml=lesion_ml, forms=forms)


def end_without_report(store, status=Status.FAILED, reason="The worker ran out of memory.") -> None:
    """Take the next queued study, and fail or skip it."""
    lease = leases.claim(store, "worker")
    with store.write() as session:
        study = leases.leased_study(session, lease)
        if status is Status.FAILED:
            fail(session, study, Trigger.LAST_ATTEMPT_FAILED, reason)
        else:
            advance(session, study, Trigger.SERIES_SET_ASIDE)
            skip(session, study, reason)


def series_of(segmentation: Segmentation, step: int = 3, **attributes) -> list:
    """A coarse DICOM series in the same space as a segmentation."""
    every = (slice(None, None, step),) * 3
    grid: Grid = segmentation.image.grid.crop(every)
    volume = Volume(segmentation.image.hu[every].astype("int16"), grid)
    return make_datasets(volume, **{"StudyInstanceUID": generate_uid()} | attributes)


def analysed(store, segmentation: Segmentation, files=None, **attributes) -> str:
    """Store a study, and report it from masks that the test knows."""
    uid = stores.receive(store, files or series_of(segmentation, **attributes))
    work(store, uid, segmentation)
    return uid


@cache
def models_from(folder: Path | None):
    from lobewise.analysis import load_models

    return load_models(diagnosis_dir=folder, device="cpu")


def work(store, uid: str, segmentation: Segmentation) -> None:
    """All that a worker does with a waiting study, but for segmenting it."""
    from lobewise_worker.job import report_on

    models = models_from(store.settings.models_dir)
    stores.age(store, uid, stores.QUIET_S)
    job = stores.start_job(store)
    volume = load_series(job.headers, job.warnings)
    report_on(store, job, volume, segmentation, models, {})
    results.remove_unused_analyses(store, job)
