"""The audit trail: who saw or changed which study."""

import time
from collections.abc import Iterable

from sqlalchemy import insert, select
from sqlalchemy.orm import Session

from lobewise_services.access.tokens import Principal, at_site
from lobewise_services.store.database import Store
from lobewise_services.store.tables import AuditEntry

# Polling and scrolling repeat a look many times a second. The trail gets it once in this time.
REPEAT_S = 300

Subject = tuple[str | None, str | None]  # A study's UID and site.


class AuditTrail:
    """Entries are on disk before the answer that they describe is sent."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: set[tuple[str, str, Subject]] = set()
        self._forget_at = 0.0

    def changed(self, who: Principal, action: str, subjects: Iterable[Subject]) -> None:
        rows = [
            {"actor": who.name, "action": action, "study_uid": uid, "site": site}
            for uid, site in subjects
        ]
        if rows:
            with self._store.write() as session:
                session.execute(insert(AuditEntry), rows)

    def saw(self, who: Principal, action: str, subjects: Iterable[Subject]) -> None:
        if time.monotonic() > self._forget_at:
            self._seen, self._forget_at = set(), time.monotonic() + REPEAT_S
        new = [subject for subject in subjects if (who.name, action, subject) not in self._seen]
        self.changed(who, action, new)
        self._seen.update((who.name, action, subject) for subject in new)


def read_trail(
    session: Session, site: str | None, study_uid: str | None, before: int | None, limit: int
) -> list[AuditEntry]:
    """Entries, newest first."""
    query = select(AuditEntry).where(at_site(AuditEntry.site, site))
    if study_uid is not None:
        query = query.where(AuditEntry.study_uid == study_uid)
    if before is not None:
        query = query.where(AuditEntry.id < before)
    return list(session.scalars(query.order_by(AuditEntry.id.desc()).limit(limit)))
