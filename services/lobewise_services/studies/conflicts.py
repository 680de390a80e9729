"""An operator's word on images that are held apart, and on details that were corrected."""

from enum import StrEnum
from uuid import uuid4

from pydicom.uid import generate_uid
from sqlalchemy.orm import Session

from lobewise.volume.header import PatientStudy
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.store.database import Store
from lobewise_services.store.files import remove_folder
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Arrival, OtherDetails, Standing, Study, now
from lobewise_services.studies.details import as_columns
from lobewise_services.studies.identity import correct, release, update_flag
from lobewise_services.studies.states import Trigger, advance


class Settlement(StrEnum):
    SEPARATE = "separate"
    DISCARD = "discard"
    JOIN = "join"
    ADOPT = "adopt"


DONE = {
    Settlement.SEPARATE: "The held images became a study of their own.",
    Settlement.DISCARD: "The held images were discarded.",
    Settlement.JOIN: "The held images joined the study, under its details.",
    Settlement.ADOPT: "The study took the other details.",
}


def settle(store: Store, uid: str, details_id: int, how: Settlement, actor: str) -> str:
    """Returns the UID of the study that has the images now. Former details can only be adopted."""
    with store.write() as session:
        study = home = find_study(session, uid, lock=True)
        row = session.get(OtherDetails, details_id)
        if row is None or row.study_id != study.id:
            raise NotFoundError("there are no such details; someone may have settled them")
        if row.standing is not Standing.HELD and how is not Settlement.ADOPT:
            raise ConflictError("no images are held under these details")
        folder, details = store.folder(study.folder), PatientStudy(**row.details)
        record(session, study, "settled", DONE[how], actor)
        if how is Settlement.SEPARATE:
            home = new_study(session, study, row, actor)
        if how is not Settlement.DISCARD:
            release(folder, row, store.folder(home.folder))
            wake(session, home, has_images=row.standing is Standing.HELD)
        if how is Settlement.JOIN:
            row.standing = Standing.ALIAS
        else:
            session.delete(row)
        if how is Settlement.ADOPT:
            correct(session, folder, study, details, actor)
        update_flag(session, study)
    remove_folder(folder.held(details_id))
    return home.uid


def new_study(session: Session, study: Study, row: OtherDetails, actor: str) -> Study:
    """No PACS knows its UID, so its results are not sent."""
    made = Study(
        uid=generate_uid(None),
        folder=uuid4().hex,
        site=study.site,
        caller=row.sender,
        deliver=False,
        **as_columns(PatientStudy(**row.details)),
    )
    session.add(made)
    session.flush()
    detail = "Separated from another patient's study, under a new UID. Its results are not sent."
    record(session, made, "receiving", detail, actor)
    return made


def wake(session: Session, study: Study, has_images: bool) -> None:
    """As if a sender had just finished."""
    if has_images:
        study.last_received_at, study.images_removed_at = now(), None
    advance(session, study, Trigger.INSTANCE_ARRIVED)
    session.add(Arrival(study_id=study.id, transfer=uuid4().hex, at=now(), closed=True))
