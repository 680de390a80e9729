"""The ways in which a locked study settles with no new report. Each says why, and is announced."""

from sqlalchemy.orm import Session

from lobewise_services.store.journal import announce, record
from lobewise_services.store.tables import Status, Study
from lobewise_services.studies.states import Trigger, advance


def skip(session: Session, study: Study, reason: str) -> None:
    study.rerun = False
    _explain(session, study, Status.SKIPPED, reason)
    advance(session, study, Trigger.NO_USABLE_SERIES)


def fail(session: Session, study: Study, trigger: Trigger, reason: str) -> None:
    _explain(session, study, Status.FAILED, reason)
    advance(session, study, trigger)


def refuse_rerun(session: Session, study: Study, reason: str) -> None:
    """A mask or a rerun gave no new version. The request failed, not the study.

    So its report stands, its retention time applies, and the mask is not used by a later run.
    """
    study.correction, study.rerun = None, False
    fail(session, study, Trigger.RERUN_REFUSED, reason)


def _explain(session: Session, study: Study, result: Status, reason: str) -> None:
    study.reason = reason
    study.replaceable = study.version is None
    record(session, study, result, reason)
    announce(session, study, result)
