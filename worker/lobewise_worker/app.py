"""The Celery app and its two tasks."""

from collections.abc import Callable

from celery import Celery

from lobewise_services.broker import ANALYZE, PING, make_app
from lobewise_services.store.database import Store


def make_worker_app(store: Store, drain: Callable[[], None], pong: Callable[[], None]) -> Celery:
    app = make_app(store.settings, store.root)

    @app.task(name=ANALYZE, shared=False)
    def analyze() -> None:
        drain()

    @app.task(name=PING, shared=False)
    def ping() -> None:
        pong()

    return app
