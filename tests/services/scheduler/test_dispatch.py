from lobewise_services.broker import QUEUE, make_app
from lobewise_services.scheduler import dispatch
from tests.support.stores import SETTLE_S, age, new_series, receive, start_job


def test_a_queued_study_gets_one_call_and_another_only_when_overdue(store, monkeypatch):
    app = make_app(store.settings, store.root)
    sweeper = dispatch.Dispatch(store, app)

    def calls() -> int:
        """Sweep, and then lose what the broker holds."""
        sweeper.sweep()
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
