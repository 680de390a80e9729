from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from lobewise_services.errors import ConflictError
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Change, Status, now
from lobewise_services.studies import leases
from lobewise_services.studies.requests import expedite, retry
from lobewise_services.studies.retention import apply_retention
from tests.support.stores import (
    SETTLE_S,
    age,
    finish_job,
    new_series,
    receive,
    report_of,
    reported,
    rows,
    start_job,
    study,
)


def queued(store, files=None) -> str:
    uid = receive(store, files or new_series())
    assert age(store, uid, SETTLE_S).status is Status.QUEUED
    return uid


def run_out(store, uid) -> None:
    with store.write() as session:
        find_study(session, uid).lease_expires_at = now() - timedelta(seconds=1)


def test_urgent_studies_go_first_and_the_rest_in_turn(any_store):
    first, second, third = (queued(any_store) for _ in range(3))
    stat = queued(any_store, new_series(RequestedProcedurePriority="STAT"))
    expedite(any_store, third, "operator")
    assert [start_job(any_store).study.uid for _ in range(4)] == [third, stat, first, second]
    assert leases.claim(any_store, "worker") is None


def test_racing_workers_never_share_a_study(any_store):
    ids = {study(any_store, queued(any_store)).id for _ in range(6)}
    with ThreadPoolExecutor(6) as pool:
        claims = list(pool.map(lambda n: leases.claim(any_store, f"worker-{n}"), range(12)))
    assert sorted(lease.study_id for lease in claims if lease) == sorted(ids)


@pytest.mark.parametrize("order", [1, -1])
def test_a_task_that_outlives_its_lease_and_runs_twice_makes_one_report(any_store, order):
    uid = queued(any_store)
    slow = start_job(any_store, "slow")
    run_out(any_store, uid)
    leases.reclaim(any_store)
    second = start_job(any_store, "second")
    versions = [finish_job(any_store, job) for job in [slow, second][::order]]
    assert versions[::order] == [None, 1]
    assert len(rows(any_store, Change, uid)) == 1
    assert list(second.folder.analyses.iterdir()) == [second.output]


def test_a_renewed_lease_is_left_alone(store):
    uid = queued(store)
    lease = leases.claim(store, "worker")
    run_out(store, uid)
    leases.renew(store, lease)
    leases.reclaim(store)
    leases.reclaim(store, holder="another")
    assert study(store, uid).status is Status.RUNNING


def test_a_study_that_kills_every_worker_fails_and_recovers_when_sent_again(make_store):
    store, series = make_store(max_attempts=2), new_series()
    uid = queued(store, series)
    for _ in range(2):
        assert leases.claim(store, "worker")
        leases.reclaim(store, holder="worker")
    failed = study(store, uid)
    assert failed.status is Status.FAILED
    assert "the worker died" in failed.reason
    reported(store, series)
    assert [change.status for change in rows(store, Change, uid)] == ["failed", "reported"]


def test_an_attempt_that_is_given_back_does_not_count(make_store):
    store = make_store(max_attempts=1)
    uid = queued(store)
    leases.cancel_attempt(store, leases.claim(store, "worker"), "stopping", wait_s=1000)
    assert (study(store, uid).status, study(store, uid).attempts) == (Status.QUEUED, 0)
    assert leases.claim(store, "worker") is None
    retry(store, uid, "operator")
    assert leases.claim(store, "worker")


def test_retry_runs_a_reported_study_again_while_its_images_last(store):
    uid = reported(store)
    retry(store, uid, "operator")
    age(store, uid, 0)
    finish_job(store, start_job(store))
    assert report_of(store, uid).predecessor.reason == "run again on request"
    age(store, uid, 31 * 86400)
    apply_retention(store)
    with pytest.raises(ConflictError, match="retention"):
        retry(store, uid, "operator")
