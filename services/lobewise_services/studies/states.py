"""A study's states, and the one table of what moves it between them.

Nothing else sets a study's status.
"""

from enum import Enum, auto

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from lobewise_services.store.tables import Arrival, Status, Study


class Trigger(Enum):
    # From a sender, a reader or an operator
    INSTANCE_ARRIVED = auto()
    RERUN_REQUESTED = auto()
    # From the scheduler, once it has read the headers
    SERIES_READY = auto()
    NO_USABLE_SERIES = auto()
    NOTHING_NEW = auto()
    HEADERS_UNREADABLE = auto()
    # From a worker, or on behalf of one that has died
    CLAIMED = auto()
    PUBLISHED = auto()
    SERIES_SET_ASIDE = auto()  # It has grown, lacks whole lungs, or a better one has come.
    ATTEMPT_ENDED = auto()
    LAST_ATTEMPT_FAILED = auto()
    # From either: a mask or a rerun gave no new version, and the report stands.
    RERUN_REFUSED = auto()


TRANSITIONS: dict[tuple[Status, Trigger], Status] = {
    (Status.RECEIVING, Trigger.INSTANCE_ARRIVED): Status.RECEIVING,
    (Status.RECEIVING, Trigger.SERIES_READY): Status.QUEUED,
    (Status.RECEIVING, Trigger.NO_USABLE_SERIES): Status.SKIPPED,
    (Status.RECEIVING, Trigger.NOTHING_NEW): Status.REPORTED,
    (Status.RECEIVING, Trigger.HEADERS_UNREADABLE): Status.FAILED,
    (Status.RECEIVING, Trigger.RERUN_REFUSED): Status.REPORTED,
    (Status.QUEUED, Trigger.INSTANCE_ARRIVED): Status.RECEIVING,
    (Status.QUEUED, Trigger.CLAIMED): Status.RUNNING,
    (Status.RUNNING, Trigger.INSTANCE_ARRIVED): Status.RUNNING,  # Taken up when the run ends.
    (Status.RUNNING, Trigger.PUBLISHED): Status.REPORTED,
    (Status.RUNNING, Trigger.SERIES_SET_ASIDE): Status.RECEIVING,
    (Status.RUNNING, Trigger.ATTEMPT_ENDED): Status.QUEUED,
    (Status.RUNNING, Trigger.LAST_ATTEMPT_FAILED): Status.FAILED,
    (Status.RUNNING, Trigger.RERUN_REFUSED): Status.REPORTED,
    (Status.REPORTED, Trigger.INSTANCE_ARRIVED): Status.RECEIVING,
    (Status.REPORTED, Trigger.RERUN_REQUESTED): Status.RECEIVING,
    (Status.SKIPPED, Trigger.INSTANCE_ARRIVED): Status.RECEIVING,
    (Status.SKIPPED, Trigger.RERUN_REQUESTED): Status.RECEIVING,
    (Status.FAILED, Trigger.INSTANCE_ARRIVED): Status.RECEIVING,
    (Status.FAILED, Trigger.RERUN_REQUESTED): Status.RECEIVING,
}


class TransitionError(RuntimeError):
    """A fault in the code: the table has no such row."""


def advance(session: Session, study: Study, trigger: Trigger) -> None:
    """Move a locked study on, and do what leaving and entering those states entails."""
    old = study.status
    if (new := TRANSITIONS.get((old, trigger))) is None:
        raise TransitionError(f"{trigger.name} cannot happen to a study that is {old}")
    study.status = new
    if new is Status.RECEIVING:  # The scheduler decides afresh what, if anything, to analyse.
        study.reason = study.not_before = None
        study.attempts = 0
    if old is Status.RUNNING and new is not Status.RUNNING:
        study.lease = study.lease_holder = study.lease_expires_at = None
        if session.scalar(select(exists().where(Arrival.study_id == study.id))):
            advance(session, study, Trigger.INSTANCE_ARRIVED)
    if study.status is Status.REPORTED and study.amendment:  # Its report names the former details.
        advance(session, study, Trigger.RERUN_REQUESTED)
