"""Long polls. A waiting client holds an event, and no thread or database connection.

While anyone waits, one task follows the change feed for all of them. That works alike on SQLite
and PostgreSQL, whichever host the worker is on.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from fastapi import Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from lobewise_gateway.problems import unauthorized
from lobewise_services.access.sessions import provider_sessions
from lobewise_services.store.database import Store
from lobewise_services.store.tables import Change, Token

log = logging.getLogger("lobewise.http")

FOLLOW_EVERY_S = 0.05
PAUSE_AFTER_ERROR_S = 1.0
ANY_STUDY = ""

Found = TypeVar("Found")


@dataclass(frozen=True)
class Poll:
    """A client's question. Polls with equal `key`s get the same answer from one `look`."""

    uid: str
    key: Hashable
    look: Callable[[], tuple[Response, bool]]  # The answer so far, and whether it ends the wait.


class WaitingRoom:
    def __init__(self, store: Store, admin_hash: str) -> None:
        self._store, self._admin_hash = store, admin_hash
        self._bells: dict[str, set[asyncio.Event]] = defaultdict(set)
        self._since_ring: dict[Hashable, asyncio.Task[Any]] = {}
        self._follower: asyncio.Task[None] | None = None
        self._closed = False

    def __len__(self) -> int:
        return sum(map(len, list(self._bells.values())))

    async def answer(self, poll: Poll, wait_s: float, token_hash: str) -> Response:
        """Look now, at each change to the poll's study, and a last time when the wait is over."""
        deadline = time.monotonic() + wait_s
        with self._bell_for(poll.uid) as bell:  # First, so that a change meanwhile is not missed.
            response, final = await run_in_threadpool(poll.look)
            while not final and not self._closed and (left_s := deadline - time.monotonic()) > 0:
                if self._follower is None or self._follower.done():
                    self._follower = asyncio.create_task(self._follow())
                try:
                    await asyncio.wait_for(bell.wait(), left_s)
                except TimeoutError:
                    self._since_ring.clear()
                bell.clear()
                if token_hash not in await self._once("tokens", self._tokens_in_use):
                    raise unauthorized()
                response, final = await self._once(poll.key, poll.look)
        return response

    async def _once(self, key: Hashable, read: Callable[[], Found]) -> Found:
        """Hundreds of workstations may wake at one change, so they share their reads."""
        if key not in self._since_ring:
            self._since_ring[key] = asyncio.create_task(run_in_threadpool(read))
        return await asyncio.shield(self._since_ring[key])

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
        self._since_ring.clear()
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

    def _tokens_in_use(self) -> set[str]:
        """A long poll may outlast its token."""
        with self._store.read() as session:
            named = session.scalars(select(Token.secret_hash).filter_by(revoked_at=None))
            return {self._admin_hash, *named, *provider_sessions(session)}

    def _newest(self) -> int:
        with self._store.read() as session:
            return session.scalar(select(func.max(Change.id))) or 0

    def _changes_after(self, last: int) -> dict[int, str]:
        with self._store.read() as session:
            query = select(Change.id, Change.study_uid).where(Change.id > last)
            return dict(session.execute(query).all())
