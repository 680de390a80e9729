"""Wake a worker for each queued study, and queue again whatever is overdue."""

import time
from datetime import datetime

from celery import Celery
from sqlalchemy import select

from lobewise_services.broker import call_workers
from lobewise_services.store.database import Store
from lobewise_services.store.journal import count
from lobewise_services.store.tables import Study
from lobewise_services.studies.leases import is_claimable, reclaim

OVERDUE_S = 5.0
# A woken worker goes on until the queue is empty, so one call for each worker is enough.
MOST_CALLS = 32
SWEEPS_OF_GRACE = 5


class Sweeper:
    """Ends the attempts of workers that have fallen silent."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._grace = 0

    def sweep(self) -> None:
        """No lease can be renewed during an outage, so after one the workers get a moment."""
        grace, self._grace = self._grace, SWEEPS_OF_GRACE
        if grace:
            with self.store.write() as session:
                count(session, "sweeps_in_grace")  # Any write shows whether the outage is over.
        else:
            reclaim(self.store)
        self._grace = max(grace - 1, 0)


class Dispatch:
    def __init__(self, store: Store, app: Celery) -> None:
        self.store, self.app = store, app
        self._called: set[tuple[int, datetime]] = set()
        self._called_at = 0.0

    def call(self) -> None:
        with self.store.read() as session:
            query = select(Study.id, Study.updated_at).where(is_claimable())
            rows = session.execute(query.order_by(Study.id).limit(MOST_CALLS))
            waiting = {(study_id, at) for study_id, at in rows}
        overdue = bool(waiting) and time.monotonic() - self._called_at > OVERDUE_S
        if calls := len(waiting - self._called) or int(overdue):
            call_workers(self.app, calls)
            self._called_at = time.monotonic()
        self._called = waiting
