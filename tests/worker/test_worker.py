"""The worker's process on real brokers, with work that needs no networks."""

import errno
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from celery.worker import state

from lobewise.errors import DeclinedError
from lobewise_services.broker import EMBEDDED_FILE, call_workers, make_app
from lobewise_services.lifecycle import repeat
from lobewise_services.scheduler.dispatch import Dispatch
from lobewise_services.store import heartbeats
from lobewise_services.store.tables import Change, Status
from lobewise_services.studies import results
from lobewise_worker import role
from lobewise_worker.role import Work, Worker
from tests.support.environment import wait_until
from tests.support.servers import Redis
from tests.support.stores import (
    SETTLE_S,
    age,
    finish_job,
    new_series,
    open_store,
    receive,
    rows,
    study,
)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(role, "PING_EVERY_S", 0.2)
    monkeypatch.setattr(role, "OUTAGE_WAIT_S", 0)
    monkeypatch.setattr(heartbeats, "INTERVAL_S", 0.1)
    monkeypatch.setattr("lobewise_services.scheduler.dispatch.OVERDUE_S", 0.5)
    monkeypatch.setattr("lobewise_services.studies.leases.BACKOFF_S", 0)


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(params=["embedded", "redis"])
def broker_url(request):
    return request.getfixturevalue("redis").url if request.param == "redis" else None


def report_on(store, lease) -> None:
    finish_job(store, results.begin(store, lease))


@contextmanager
def working(store, run=report_on):
    """A worker and the scheduler's calls. Yields the worker's exit status to come."""
    stop = threading.Event()
    worker = Worker(store, "worker@test", Work(run, "cpu"), stop)
    call = Dispatch(store, make_app(store.settings, store.root)).call
    with ThreadPoolExecutor() as pool:
        pool.submit(repeat, call, 0.05, stop)
        try:
            yield pool.submit(worker.run)
        finally:
            stop.set()
    state.should_stop = 0  # In the product the consumer ends with its process.
    worker.consumer.join(30)
    state.should_stop = None


def queued(store) -> str:
    uid = receive(store, new_series())
    age(store, uid, SETTLE_S)
    return uid


def reaches(store, uid, status):
    return wait_until(lambda: (found := study(store, uid)).status is status and found)


def consuming(store) -> bool:
    with store.read() as session:
        return heartbeats.any_worker_consuming(session)


def test_each_study_is_reported_once_however_many_calls_come(tmp_path, broker_url):
    store = open_store(tmp_path / "odd; folder?", broker_url=broker_url)
    uids = [queued(store) for _ in range(3)]
    call_workers(make_app(store.settings, store.root), times=10)
    with working(store) as status:
        wait_until(lambda: consuming(store))
        uids.append(queued(store))
        for uid in uids:
            reaches(store, uid, Status.REPORTED)
    assert [len(rows(store, Change, uid)) for uid in uids] == [1] * 4
    assert status.result() == 0
    assert not consuming(store)


def test_the_embedded_broker_does_not_grow(tmp_path):
    store = open_store(tmp_path)
    call_workers(make_app(store.settings, store.root), times=5)
    with working(store), closing(sqlite3.connect(store.root / EMBEDDED_FILE)) as broker:
        wait_until(
            lambda: broker.execute("SELECT count(*) FROM kombu_message").fetchall() == [(0,)]
        )


def test_work_resumes_unaided_after_redis_restarts_or_is_emptied(tmp_path, redis):
    store = open_store(tmp_path, broker_url=redis.url)
    with working(store):
        wait_until(lambda: consuming(store))
        redis.stop()
        wait_until(lambda: not consuming(store))
        uid = queued(store)
        redis.start()
        reaches(store, uid, Status.REPORTED)
        redis.empty()
        reaches(store, queued(store), Status.REPORTED)


def test_a_worker_that_takes_nothing_from_a_live_broker_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(Worker, "consume", lambda worker: worker.stop.wait())
    with working(open_store(tmp_path)) as status:
        assert status.result(60) == role.EXIT_RESTART


def test_a_study_that_always_fails_does_so_visibly_and_the_queue_moves(tmp_path):
    store, tries = open_store(tmp_path), []
    poison, sound = queued(store), queued(store)

    def run(store, lease):
        if lease.study_id == study(store, poison).id:
            tries.append(study(store, poison).attempts)
            raise ValueError("Doe^Jane")
        report_on(store, lease)

    with working(store, run):
        reason = reaches(store, poison, Status.FAILED).reason
        reaches(store, sound, Status.REPORTED)
    assert tries == [1, 2, 3]
    assert "ValueError" in reason
    assert "Jane" not in reason


def test_a_full_disk_uses_up_no_attempt(tmp_path):
    store = open_store(tmp_path, max_attempts=1)
    faults = [OSError(errno.ENOSPC, "No space left on device")] * 3

    def run(store, lease):
        if faults:
            raise faults.pop()
        report_on(store, lease)

    with working(store, run):
        reaches(store, queued(store), Status.REPORTED)


def test_an_analysis_past_its_time_limit_fails_and_the_worker_restarts(tmp_path):
    store, release = open_store(tmp_path, analysis_timeout_s=0.3, max_attempts=1), threading.Event()
    with working(store, lambda *_: release.wait()) as status:
        assert "more than 0.3 s" in reaches(store, queued(store), Status.FAILED).reason
        assert status.result(60) == role.EXIT_RESTART
        release.set()


def test_a_busy_worker_keeps_its_lease_and_gives_it_back_when_stopped(tmp_path):
    store, release = open_store(tmp_path), threading.Event()
    stop = threading.Event()
    worker = Worker(store, "worker@test", Work(lambda *_: release.wait(), "cpu"), stop)
    worker.consumer = threading.Thread(target=worker.drain)
    uid = queued(store)
    with ThreadPoolExecutor() as pool:
        pool.submit(worker.run)
        first = reaches(store, uid, Status.RUNNING).lease_expires_at
        wait_until(lambda: study(store, uid).lease_expires_at > first)
        stop.set()
    release.set()
    assert (study(store, uid).status, study(store, uid).attempts) == (Status.QUEUED, 0)


def test_another_programs_broker_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    store = open_store(tmp_path)
    call_workers(make_app(store.settings, store.root))
    assert (store.root / EMBEDDED_FILE).exists()


def test_an_unknown_kind_of_broker_is_refused(tmp_path):
    store = open_store(tmp_path, broker_url="amqp://127.0.0.1")
    with pytest.raises(DeclinedError, match="Redis or SQLite"):
        make_app(store.settings, store.root)


def test_the_process_that_starts_workers_has_not_touched_torch():
    code = "import sys, lobewise_cli.main, lobewise_cli.roles; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
