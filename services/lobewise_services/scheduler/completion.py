"""Decide when a study has arrived. DICOM has no end-of-series signal."""

import logging
import time
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise_services.store.database import Store
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_version, lock_study
from lobewise_services.store.tables import Arrival, Status, Study, now
from lobewise_services.studies.choice import Action, explain_series, is_quiet, plan_study
from lobewise_services.studies.series import index_study
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.unreported import fail, refuse_rerun, skip

log = logging.getLogger("lobewise.scheduler")

# While a study is still growing, reading its headers would only slow its intake.
INDEX_EVERY_S = 5.0
LULL = timedelta(seconds=0.2)

Arrivals = frozenset[tuple[str, datetime, bool]]


class Completion:
    """Looks at the studies that are `receiving`. What it remembers only saves work."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._indexed: dict[int, tuple[Arrivals, float]] = {}
        self._waiting: dict[int, datetime] = {}

    def look(self) -> None:
        with self.store.read() as session:
            query = select(Study).where(Study.status == Status.RECEIVING)
            studies = session.scalars(query.order_by(Study.priority.desc(), Study.id)).all()
        ids = {study.id for study in studies}
        self._indexed = {key: value for key, value in self._indexed.items() if key in ids}
        self._waiting = {key: value for key, value in self._waiting.items() if key in ids}
        for study in studies:
            try:
                self._look_at(study)
            except Exception as error:  # One study's fault must not hold up the others.
                if self.store.is_outage(error):
                    raise
                log.exception("a study could not be looked at", extra={"study": study.id})
                self._fail(study, error)

    def _look_at(self, study: Study) -> None:
        settings = self.store.settings
        quiet = is_quiet(settings, study)
        if not quiet and self._waiting.get(study.id) == study.updated_at:
            return
        with self.store.read() as session:
            arrivals = arrivals_of(session, study)
        silence = now() - study.last_received_at
        closed = all(closed for _, _, closed in arrivals)
        ripe = quiet or (closed and silence >= timedelta(seconds=settings.settle_s))

        indexed, at = self._indexed.setdefault(study.id, (frozenset(), time.monotonic()))
        lull = closed and silence >= LULL
        if ripe or (indexed != arrivals and (lull or time.monotonic() - at > INDEX_EVERY_S)):
            index_study(self.store, study)
            self._indexed[study.id] = (arrivals, time.monotonic())
        if ripe:
            self._decide(study, arrivals)

    def _decide(self, seen: Study, arrivals: Arrivals) -> None:
        with self.store.write() as session:
            study = lock_study(session, seen.id)
            if not study or study.updated_at != seen.updated_at:
                return
            if arrivals_of(session, study) != arrivals:
                return
            plan = plan_study(session, self.store.settings, study)
            if plan.action is Action.WAIT:
                self._waiting[study.id] = study.updated_at
                return
            session.execute(delete(Arrival).filter_by(study_id=study.id))
            if plan.action in (Action.ANALYZE, Action.REISSUE):
                advance(session, study, Trigger.SERIES_READY)
                study.queued_at = now()
                early = not is_quiet(self.store.settings, study)
                when = "The sender has finished." if early else "The quiet period is over."
                record(session, study, "queued", "On request." if study.rerun else when)
                log.info("queued", extra={"study": study.id})
            elif plan.action is Action.SKIP:
                explain_series(session, study, None)
                skip(session, study, plan.reason or "")
                log.info("skipped", extra={"study": study.id})
            else:
                keep_report(session, study, plan.reason)

    def _fail(self, seen: Study, error: Exception) -> None:
        if not is_quiet(self.store.settings, seen):  # It gets another look once it is quiet.
            self._waiting[seen.id] = seen.updated_at
            return
        with self.store.write() as session:
            study = lock_study(session, seen.id)
            if study and study.updated_at == seen.updated_at:
                session.execute(delete(Arrival).filter_by(study_id=study.id))
                reason = f"Its headers could not be read ({type(error).__name__}); see the log."
                fail(session, study, Trigger.HEADERS_UNREADABLE, reason)


def arrivals_of(session: Session, study: Study) -> Arrivals:
    query = select(Arrival.transfer, Arrival.at, Arrival.closed).filter_by(study_id=study.id)
    return frozenset((transfer, at, closed) for transfer, at, closed in session.execute(query))


def keep_report(session: Session, study: Study, reason: str | None) -> None:
    explain_series(session, study, find_version(session, study).series_uid)
    if study.rerun and reason:  # Someone asked for a new version, and there will be none.
        refuse_rerun(session, study, reason)
    else:
        advance(session, study, Trigger.NOTHING_NEW)
        detail = reason or "Nothing new in the best series."
        record(session, study, "unchanged", f"Version {study.version} stands. {detail}")
