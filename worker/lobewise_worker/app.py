"""The Celery app and its one task."""

from collections.abc import Callable

from celery import Celery

from lobewise_services.broker import ANALYZE, make_app
from lobewise_services.store.database import Store


def make_worker_app(store: Store, drain: Callable[[], None]) -> Celery:
    app = make_app(store.settings, store.root)

    @app.task(name=ANALYZE, shared=False)
    def analyze() -> None:
        """Analyse queued studies, most urgent first, until there are none."""
        drain()

    return app
