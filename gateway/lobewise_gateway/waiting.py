"""Long polls. A waiting client holds an event, and no thread or database connection.

While anyone waits, one task follows the change feed for all of them. That works alike on SQLite
and PostgreSQL, whichever host the worker is on.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from lobewise_services.store.database import Store
from lobewise_services.store.tables import Change

log = logging.getLogger("lobewise.http")

FOLLOW_EVERY_S = 0.05
PAUSE_AFTER_ERROR_S = 1.0
ANY_STUDY = ""

Found = TypeVar("Found")


class WaitingRoom:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bells: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._follower: asyncio.Task[None] | None = None
        self._closed = False

    def __len__(self) -> int:
        return sum(map(len, list(self._bells.values())))

    async def wait_for(
        self, uid: str, wait_s: float, look: Callable[[], Found], enough: Callable[[Found], bool]
    ) -> Found:
        """Look, in a thread, now and at each change to a study; return the last thing found."""
        if not wait_s:
            return await run_in_threadpool(look)
        deadline = time.monotonic() + wait_s
        with self._bell_for(uid) as bell:
            while True:
                bell.clear()  # Before looking, so that a change meanwhile is not missed.
                found = await run_in_threadpool(look)
                left_s = deadline - time.monotonic()
                if enough(found) or left_s <= 0 or self._closed:
                    return found
                if self._follower is None or self._follower.done():
                    self._follower = asyncio.create_task(self._follow())
                with suppress(TimeoutError):
                    await asyncio.wait_for(bell.wait(), left_s)

    def close(self) -> None:
        """Answer everyone now, as if their time had run out."""
        self._closed = True
        self._ring(self._bells)

    @contextmanager
    def _bell_for(self, uid: str) -> Iterator[asyncio.Event]:
        bell = asyncio.Event()
        self._bells[uid].add(bell)
        try:
            yield bell
        finally:
            self._bells[uid].remove(bell)
            if not self._bells[uid]:
                del self._bells[uid]

    def _ring(self, uids: Iterable[str]) -> None:
        for uid in uids:
            for bell in self._bells.get(uid, ()):
                bell.set()

    async def _follow(self) -> None:
        last = None
        while self._bells:
            try:
                if last is None:
                    last = await run_in_threadpool(self._newest)
                    self._ring(self._bells)  # They looked before `last` was read.
                elif changes := await run_in_threadpool(self._changes_after, last):
                    last = max(changes)
                    self._ring({ANY_STUDY, *changes.values()})
            except SQLAlchemyError:
                log.exception("the change feed cannot be read; long polls keep waiting")
                await asyncio.sleep(PAUSE_AFTER_ERROR_S)
            await asyncio.sleep(FOLLOW_EVERY_S)

    def _newest(self) -> int:
        with self._store.read() as session:
            return session.scalar(select(func.max(Change.id))) or 0

    def _changes_after(self, last: int) -> dict[int, str]:
        with self._store.read() as session:
            query = select(Change.id, Change.study_uid).where(Change.id > last)
            return dict(session.execute(query).all())
