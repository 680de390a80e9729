"""The work queue: claiming a study, holding it, and ending an attempt that gave no report."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import uuid4

from sqlalchemy import ColumnElement, and_, or_, select, update
from sqlalchemy.orm import Session

from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.journal import record
from lobewise_services.store.studies import lock_study
from lobewise_services.store.tables import Status, Study, now
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.unreported import fail

BACKOFF_S = 2


@dataclass(frozen=True)
class Lease:
    """The right to finish one study. Whoever has lost it may go on working, to no effect."""

    study_id: int
    token: str


def is_claimable() -> ColumnElement[bool]:
    due = or_(Study.not_before.is_(None), Study.not_before <= now())
    return and_(Study.status == Status.QUEUED, due)


def expiry(settings: Settings) -> datetime:
    return now() + timedelta(seconds=settings.lease_s)


def claim(store: Store, holder: str) -> Lease | None:
    """Take the most urgent study. The attempt counts now, in case it kills the worker."""
    with store.write() as session:
        study = session.scalar(
            select(Study)
            .where(is_claimable())
            .order_by(Study.priority.desc(), Study.queued_at)
            .limit(1)
            .with_for_update(skip_locked=True)
        )
        if study is None:
            return None
        advance(session, study, Trigger.CLAIMED)
        study.attempts += 1
        study.lease, study.lease_holder = uuid4().hex, holder
        study.lease_expires_at = expiry(store.settings)
        record(session, study, "running", f"Attempt {study.attempts}.", holder)
        return Lease(study.id, study.lease)


def renew(store: Store, lease: Lease) -> None:
    with store.write() as session:
        session.execute(
            update(Study)
            .filter_by(id=lease.study_id, lease=lease.token)
            .values(lease_expires_at=expiry(store.settings), updated_at=Study.updated_at)
        )


def leased_study(session: Session, lease: Lease) -> Study | None:
    """The study, locked, unless it has been erased or the lease has passed to another."""
    study = lock_study(session, lease.study_id)
    return study if study and study.lease == lease.token else None


def requeue(session: Session, study: Study, why: str, wait_s: float) -> None:
    study.not_before = now() + timedelta(seconds=wait_s)
    record(session, study, "queued", f"Queued again: {why}.")
    advance(session, study, Trigger.ATTEMPT_ENDED)


def requeue_or_fail(session: Session, settings: Settings, study: Study, why: str) -> None:
    if study.attempts < settings.max_attempts:
        requeue(session, study, why, BACKOFF_S * (study.attempts - 1))
    else:
        reason = f"The analysis failed on attempt {study.attempts}, its last: {why}."
        fail(session, study, Trigger.LAST_ATTEMPT_FAILED, reason)


def fail_attempt(store: Store, lease: Lease, why: str) -> None:
    """End an attempt that the study itself may have caused to fail."""
    with store.write() as session:
        if study := leased_study(session, lease):
            requeue_or_fail(session, store.settings, study, why)


def cancel_attempt(store: Store, lease: Lease, why: str, wait_s: float = 0) -> None:
    """End an attempt without counting it: the study was not at fault."""
    with store.write() as session:
        if study := leased_study(session, lease):
            study.attempts -= 1
            requeue(session, study, why, wait_s)


def reclaim(store: Store, holder: str | None = None) -> None:
    """End the attempts whose lease has run out, or those of a worker known to have died."""
    lost = Study.lease_holder == holder if holder else Study.lease_expires_at < now()
    query = select(Study).where(Study.status == Status.RUNNING, lost)
    with store.read() as session:
        ids = [study.id for study in session.scalars(query)]
    for study_id in ids:
        with store.write() as session:
            if study := session.scalar(query.where(Study.id == study_id).with_for_update()):
                why = "the worker died or fell silent, as it does when memory runs out"
                requeue_or_fail(session, store.settings, study, why)
