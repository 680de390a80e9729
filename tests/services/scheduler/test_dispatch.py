import pytest
from sqlalchemy.exc import OperationalError

from lobewise_services.broker import QUEUE, make_app
from lobewise_services.scheduler import dispatch
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Status, now
from tests.support.stores import SETTLE_S, age, new_series, receive, start_job, study


def test_a_queued_study_gets_one_call_and_another_only_when_overdue(store, monkeypatch):
    app = make_app(store.settings, store.root)
    caller = dispatch.Dispatch(store, app)

    def calls() -> int:
        """Call, and then lose what the broker holds."""
        caller.call()
        with app.connection_for_write() as connection:
            return connection.default_channel.queue_purge(QUEUE)

    monkeypatch.setattr(dispatch, "OVERDUE_S", 1000)
    for _ in range(2):
        age(store, receive(store, new_series()), SETTLE_S)
    assert [calls(), calls()] == [2, 0]
    monkeypatch.setattr(dispatch, "OVERDUE_S", 0)
    assert calls() == 1
    start_job(store), start_job(store)
    assert calls() == 0


def test_after_an_outage_a_worker_has_time_to_renew_its_lease(make_store, postgres):
    store = make_store(database_url=postgres.new_database())
    uid, sweeper = receive(store, new_series()), dispatch.Sweeper(store)
    age(store, uid, SETTLE_S)
    start_job(store)
    with store.write() as session:
        find_study(session, uid).lease_expires_at = now()
    postgres.stop()
    with pytest.raises(OperationalError):
        sweeper.sweep()
    postgres.start()
    for _ in range(dispatch.SWEEPS_OF_GRACE):
        sweeper.sweep()
    assert study(store, uid).status is Status.RUNNING
    sweeper.sweep()
    assert study(store, uid).status is Status.QUEUED
