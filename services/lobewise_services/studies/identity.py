"""What becomes of an instance whose details are not its study's.

The pixels say which image it is, and the sender says who the patient is. So a known image with
new details corrects the study, and a new image with another patient's waits for an operator.
"""

from dataclasses import dataclass
from enum import Enum, auto
from math import dist
from pathlib import Path

from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise.forms.evidence import Evidence
from lobewise.volume.header import PatientStudy, read_header
from lobewise_services.store.files import StudyFolder, digest_of, link_new, name_for
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_version
from lobewise_services.store.tables import (
    Amendment,
    Match,
    OtherDetails,
    Series,
    Standing,
    Study,
    now,
)
from lobewise_services.studies.details import (
    details_of,
    is_another_record,
    may_be_one_patient,
    news,
    overlay,
    real_id,
    set_details,
)
from lobewise_services.studies.forms import EVIDENCE
from lobewise_services.studies.instances import InstanceTags, same_bytes
from lobewise_services.studies.outbox import withdraw_deliveries

SAME_PLACE_MM = 0.01


@dataclass(frozen=True)
class Copy:
    """A flushed file on its way in."""

    file: Path
    tags: InstanceTags
    details: PatientStudy
    sender: str


class Fate(Enum):
    JOINS = auto()  # As will others with these details.
    STRAGGLES = auto()  # It joins, but others with these details need not.
    CORRECTS = auto()
    HELD = auto()


def judge(session: Session, folder: StudyFolder, study: Study, copy: Copy, known: bool) -> Fate:
    """Decide for a locked study, and act on it. `known` says that this very image is stored."""
    own, tags = details_of(study), copy.tags
    fits = may_be_one_patient(own, copy.details)
    if not news(copy.details, own):
        # A dose report may leave the patient out. New CT images must show whose they are.
        if known or fits or not tags.is_ct:
            complete(study, copy.details)
            return Fate.JOINS
        if was_reported(session, folder, study, copy):
            return Fate.STRAGGLES
    stored, known = known, known or was_reported(session, folder, study, copy)
    others = [x for x in other_details(session, study) if x.standing is not Standing.HELD]
    if seen := next((x for x in others if not news(copy.details, PatientStudy(**x.details))), None):
        if known and seen.standing is Standing.FORMER:
            note_stale_copy(session, study, seen, copy.sender)
        if stored or fits or seen.standing is Standing.ALIAS:
            return Fate.JOINS
        # The patient who was picked by mistake may yet be scanned under this study UID.
        if session.get(Series, (study.id, tags.series_uid)) or not tags.is_ct:
            return Fate.STRAGGLES
    elif known:
        if real_id(own) and not real_id(copy.details):  # From before the patient was identified.
            former = remember(session, study, copy.details, "", Standing.FORMER)
            note_stale_copy(session, study, former, copy.sender)
        elif tags.is_ct or study.version is None:
            correct(session, folder, study, copy.details, copy.sender)
            return Fate.CORRECTS
        return Fate.JOINS
    elif fits:
        # The images know better than a dose report that came first.
        if study.version is None and tags.is_ct and news(own, overlay(copy.details, own)):
            correct(session, folder, study, copy.details, copy.sender)
            return Fate.CORRECTS
        if study.version is None:
            complete(study, copy.details)
        return Fate.JOINS
    hold(session, folder, study, copy)
    return Fate.HELD


def complete(study: Study, details: PatientStudy) -> None:
    """Take what the study lacks, such as the issuer that a PACS adds. No version comes of it."""
    set_details(study, overlay(details_of(study), details))


def was_reported(session: Session, folder: StudyFolder, study: Study, copy: Copy) -> bool:
    """Once retention has removed an image, the report still knows its UID and its place."""
    uid = copy.tags.sop_instance_uid
    if study.version is None or (folder.images / f"{name_for(uid)}.dcm").exists():
        return False
    version = find_version(session, study)
    if version.series_uid != copy.tags.series_uid:
        return False
    try:
        evidence = (folder.analysis(version.analysis) / EVIDENCE).read_bytes()
        planes = [frame.plane for frame in read_header(copy.file).frames if frame.plane]
    except (DeclinedError, FileNotFoundError):
        return False
    source = Evidence.model_validate_json(evidence).source
    places = [x.position_mm for x in source.slices if x.sop_instance_uid == uid] if source else []
    return any(dist(x.position_mm, place) < SAME_PLACE_MM for x in planes for place in places[:1])


def other_details(session: Session, study: Study) -> list[OtherDetails]:
    query = select(OtherDetails).filter_by(study_id=study.id)
    return list(session.scalars(query.order_by(OtherDetails.id)))


def remember(
    session: Session, study: Study, details: PatientStudy, sender: str, standing: Standing
) -> OtherDetails:
    """`sender` sent the held images or the correction. It is empty if we saw no correction."""
    row = OtherDetails(
        study_id=study.id, standing=standing, details=details.model_dump(), sender=sender
    )
    session.add(row)
    session.flush()
    return row


def note_stale_copy(session: Session, study: Study, former: OtherDetails, sender: str) -> None:
    if former.came_again_at is None:
        detail = f"{sender} sent a copy under former details. The present ones stand."
        record(session, study, "stale_copy", detail)
    former.came_again_at = now()


def correct(
    session: Session, folder: StudyFolder, study: Study, details: PatientStudy, sender: str
) -> None:
    """Give a locked study new details. The caller has the scheduler look at it again."""
    old = details_of(study)
    moved = is_another_record(details, old)
    changed = ", ".join(news(details, old))
    record(session, study, "corrected", f"Corrected by {sender}: {changed or 'the details'}.")
    remember(session, study, old, sender, Standing.FORMER)
    if moved:  # Nothing of one patient may fill in for another.
        blank = {field: "" for field, _ in old if not field.startswith("study_")}
        old = old.model_copy(update=blank)
        study.unconfirmed_outcome = study.outcome or study.unconfirmed_outcome
        study.outcome = study.outcome_at = None
        own = or_(Match.study_id == study.id, Match.prior_id == study.id)
        session.execute(delete(Match).where(own))
    other_birth = study.birth_date not in ("", details.patient_birth_date or study.birth_date)
    if other_birth and details.patient_age == study.patient_age:  # From the wrong date of birth.
        details, old = (x.model_copy(update={"patient_age": ""}) for x in (details, old))
    set_details(study, overlay(details, old))
    if study.version:
        study.amendment = Amendment.PATIENT if moved else study.amendment or Amendment.DETAILS
        withdraw_deliveries(session, study)
    for row in other_details(session, study):
        theirs = PatientStudy(**row.details)
        if row.standing is Standing.HELD and may_be_one_patient(theirs, details_of(study)):
            release(folder, row, folder)  # They came a moment ahead of the correction.
            session.delete(row)
    update_flag(session, study)


def hold(session: Session, folder: StudyFolder, study: Study, copy: Copy) -> None:
    held = [x for x in other_details(session, study) if x.standing is Standing.HELD]
    row = next((x for x in held if not news(copy.details, PatientStudy(**x.details))), None)
    if row is None:
        row = remember(session, study, copy.details, copy.sender, Standing.HELD)
        detail = f"{copy.sender} sent another patient's images under this study's UID."
        record(session, study, "held", f"{detail} They are held apart for an operator.")
    study.held = True
    target = folder.held(row.id) / f"{name_for(copy.tags.sop_instance_uid)}.dcm"
    if not link_new(copy.file, target) and not same_bytes(copy.file, target):
        link_new(copy.file, folder.aside / f"{digest_of(copy.file)}.dcm")


def release(folder: StudyFolder, row: OtherDetails, into: StudyFolder) -> None:
    """Held files join a study. Their first names go later, in case this transaction fails."""
    for file in folder.held(row.id).glob("*"):
        target = into.images / file.name
        if not link_new(file, target) and not same_bytes(file, target):
            link_new(file, into.aside / f"{digest_of(file)}.dcm")


def update_flag(session: Session, study: Study) -> None:
    study.held = any(x.standing is Standing.HELD for x in other_details(session, study))
