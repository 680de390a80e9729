"""Wake a worker for each queued study, and again for whatever is overdue."""

import time
from datetime import datetime

from celery import Celery
from sqlalchemy import select

from lobewise_services.broker import call_workers
from lobewise_services.store.database import Store
from lobewise_services.store.leases import is_claimable, reclaim
from lobewise_services.store.tables import Study

OVERDUE_S = 5.0
# A woken worker goes on until the queue is empty, so one call for each worker is enough.
MOST_CALLS = 32


class Dispatch:
    def __init__(self, store: Store, app: Celery) -> None:
        self.store, self.app = store, app
        self._called: set[tuple[int, datetime]] = set()
        self._called_at = 0.0

    def sweep(self) -> None:
        reclaim(self.store)
        with self.store.read() as session:
            query = select(Study.id, Study.updated_at).where(is_claimable())
            rows = session.execute(query.order_by(Study.id).limit(MOST_CALLS))
            waiting = {(study_id, at) for study_id, at in rows}
        overdue = bool(waiting) and time.monotonic() - self._called_at > OVERDUE_S
        if calls := len(waiting - self._called) or int(overdue):
            call_workers(self.app, calls)
            self._called_at = time.monotonic()
        self._called = waiting
