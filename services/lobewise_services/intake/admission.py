"""Finding or creating an instance's study, and the note in the database that one has arrived."""

from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.store.database import insert_into
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Arrival, Study, now
from lobewise_services.studies.patients import Sender, site_of
from lobewise_services.studies.requests import URGENT
from lobewise_services.studies.states import Trigger, advance


def admit(session: Session, sender: Sender, uid: str, tags: dict[str, str]) -> tuple[Study, bool]:
    """Find or create the study, locked. The flag says that it is new."""
    site = site_of(sender, tags)
    if sender.confined and site != sender.site:
        raise RefusedError(Refusal.NOT_AUTHORIZED, "the patient belongs to another site")
    known = session.scalar(select(Study).where(Study.uid == uid).with_for_update())
    if known:
        return known, False
    insert = insert_into(session, Study).values(
        uid=uid,
        folder=uuid4().hex,
        site=site,
        caller=sender.name,
        patient_id=tags["PatientID"],
        patient_name=tags["PatientName"],
        birth_date=tags["PatientBirthDate"],
        sex=tags["PatientSex"],
        accession_number=tags["AccessionNumber"],
        description=tags["StudyDescription"],
        study_date=tags["StudyDate"],
        study_time=tags["StudyTime"][:6],
        priority=URGENT if tags["RequestedProcedurePriority"] in ("STAT", "HIGH") else 0,
    )
    # A second association may be creating the same study at this moment.
    created = session.scalar(insert.on_conflict_do_nothing().returning(Study.id))
    study = find_study(session, uid, lock=True)
    if created:
        record(session, study, "receiving", f"First instance from {sender.name}.")
    return study, created is not None


def note_arrival(session: Session, study: Study, transfer: str, urgent: bool) -> None:
    """Committed before a file gets its name, so that no stored file can go unnoticed."""
    study.last_received_at = now()
    study.images_removed_at = None
    if urgent:
        study.priority = max(study.priority, URGENT)
    advance(session, study, Trigger.INSTANCE_ARRIVED)
    session.merge(Arrival(study_id=study.id, transfer=transfer, at=now(), closed=False))
