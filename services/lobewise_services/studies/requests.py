"""What operators and readers may ask of a study."""

import shutil
from pathlib import Path
from uuid import uuid4

from sqlalchemy import update
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise_services.errors import ConflictError, StaleVersionError, VersionRequiredError
from lobewise_services.store.database import Store
from lobewise_services.store.files import flush, make_folder
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study, find_version
from lobewise_services.store.tables import PENDING, Series, Study, now
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.versions import require_version

FETCHED = -1
URGENT = 1
EXPEDITED = 2

MAX_OUTCOME_LENGTH = 100


def require_images(study: Study) -> None:
    if study.images_removed_at:
        raise ConflictError("the images have passed their retention time; send the study again")


def retry(store: Store, uid: str, actor: str, seen_version: int | None = None) -> None:
    """Analyse a study again. To follow a signed report, the asker must have seen it."""
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        require_images(study)
        if study.status in PENDING:
            study.not_before = None
        else:
            if seen_version is not None:
                require_version(study, seen_version)
            elif study.version and study.version == study.verified_version:
                raise VersionRequiredError("a preliminary version would follow the signed report")
            forget = update(Series).values(verdict=None, verdict_reason=None)
            session.execute(forget.where(Series.study_id == study.id))
            study.rerun = True
            advance(session, study, Trigger.RERUN_REQUESTED)
        record(session, study, "retry", "Asked to run again.", actor)


def expedite(store: Store, uid: str, actor: str) -> None:
    """Move a study to the front of the queue, now and whenever it is queued again."""
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        study.priority = EXPEDITED
        study.not_before = None
        record(session, study, "expedited", "Moved to the front of the queue.", actor)


def record_outcome(
    store: Store, uid: str, outcome: str | None, actor: str, replaces: str | None = None
) -> None:
    """Note the final diagnosis, or with None withdraw it. `replaces` is the one last seen."""
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        if study.outcome != replaces:
            raise StaleVersionError("someone else has recorded an outcome meanwhile")
        set_outcome(session, study, outcome, actor)


def set_outcome(session: Session, study: Study, outcome: str | None, actor: str) -> None:
    study.outcome, study.outcome_at = outcome, now() if outcome else None
    if outcome:
        study.unconfirmed_outcome = None
    record(session, study, "outcome", f"Outcome: {outcome or 'withdrawn'}.", actor)


def clean_outcome(outcome: object) -> str | None:
    if outcome is None:
        return None
    text = " ".join(outcome.split()) if isinstance(outcome, str) else None
    if text is None or len(text) > MAX_OUTCOME_LENGTH or not text.isprintable():
        raise DeclinedError(f"The outcome must be text of up to {MAX_OUTCOME_LENGTH} characters.")
    return text or None


def submit_correction(
    store: Store, uid: str, expected_version: int, mask: Path, actor: str
) -> None:
    """Queue new measurements from a reader's mask or edits, which are copied into the study."""
    with store.read() as session:
        folder = store.folder(find_study(session, uid).folder).corrections
    make_folder(folder)
    copy = folder / f"{uuid4().hex}{''.join(mask.suffixes)}"
    try:
        shutil.copyfile(mask, copy)
        flush(copy)
        flush(folder)
        with store.write() as session:
            study = find_study(session, uid, lock=True)
            require_version(study, expected_version)
            require_images(study)
            # Or this mask could replace another reader's before either had been measured.
            if study.status in PENDING:
                raise StaleVersionError("a new version of the report is on its way")
            study.correction, study.correction_author = copy.name, actor
            study.correction_series_uid = find_version(session, study).series_uid
            study.rerun = True
            study.priority = max(study.priority, URGENT)  # A reader is waiting at the screen.
            advance(session, study, Trigger.RERUN_REQUESTED)
            record(session, study, "correction", "A change to the masks was asked for.", actor)
    except BaseException:
        copy.unlink(missing_ok=True)
        raise
