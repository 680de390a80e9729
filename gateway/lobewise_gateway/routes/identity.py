"""Whose study it is: held images, corrected details, values that wait, and earlier studies."""

from datetime import date, datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Path
from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise.findings.identity import describe_patient, describe_study
from lobewise.forms.wording import label, person_name, value_words
from lobewise.volume.header import PatientStudy
from lobewise_gateway.auth import Operator, Reader, Staff, visible_study
from lobewise_gateway.bodies import FlatObject, takes
from lobewise_gateway.context import Shared
from lobewise_gateway.etags import seen_version
from lobewise_gateway.parameters import MAX_ID, IfMatch, StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.routes.review import changed_study
from lobewise_gateway.schemas import Schema, StudySummary
from lobewise_services.access.tokens import at_site
from lobewise_services.review.reading import settle_unconfirmed
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version
from lobewise_services.store.tables import OtherDetails, Standing, Study
from lobewise_services.studies.conflicts import Settlement, settle
from lobewise_services.studies.details import Likeness, details_of, doubts
from lobewise_services.studies.identity import other_details
from lobewise_services.studies.outbox import sent_under_former_details
from lobewise_services.studies.patients import decisions
from lobewise_services.studies.priors import earlier_studies, is_outdated
from lobewise_services.studies.reissue import IMPRESSION
from lobewise_services.studies.revisions import decide_prior, update_comparison

router = APIRouter(tags=["identity"], responses=documented(404))

LISTED_PRIORS = 20
CHANGES = documented(409, 412, 413, 422)


class Details(Schema):
    patient_id: str
    issuer: str
    patient_name: str = Field(description="As in DICOM: FAMILY^GIVEN.")
    patient: str = Field(description="The name, as the pages show it.")
    birth_date: date | None
    sex: str
    accession_number: str
    study_date: date | None

    @classmethod
    def from_details(cls, details: PatientStudy) -> Self:
        return cls(
            patient_id=details.patient_id,
            issuer=details.issuer_of_patient_id,
            patient_name=details.patient_name,
            patient=person_name(details.patient_name),
            birth_date=describe_patient(details).birth_date,
            sex=details.patient_sex,
            accession_number=details.accession_number,
            study_date=describe_study(details).performed_on,
        )


class Other(Schema):
    id: int
    standing: Standing
    details: Details
    sender: str = Field(description="Who sent the held images, or made the correction.")
    at: datetime
    instances: int = Field(description="How many are held.")
    came_again_at: datetime | None = Field(description="When a copy last came under them.")

    @classmethod
    def from_row(cls, store: Store, study: Study, row: OtherDetails) -> Self:
        held = store.folder(study.folder).held(row.id).glob("*")
        return cls(
            id=row.id,
            standing=row.standing,
            details=Details.from_details(PatientStudy(**row.details)),
            sender=row.sender,
            at=row.at,
            instances=len(list(held)) if row.standing is Standing.HELD else 0,
            came_again_at=row.came_again_at,
        )


class Conflict(Schema):
    study_instance_uid: str
    site: str
    details: Details
    held: Other


class Prior(Schema):
    study_instance_uid: str
    details: Details
    state: Literal["same", "offered", "accepted", "rejected"]
    doubts: list[str] = Field(description="Why the rule does not take it by itself.")
    compared: bool = Field(description="The current report quotes it.")


class Unconfirmed(Schema):
    clinical: dict[str, bool | float | str]
    impression: str | None
    outcome: str | None
    wording: list[str] = Field(description="As the page shows them. Not for programs to parse.")


class Identity(Schema):
    details: Details
    others: list[Other] = Field(description="Former details, and those of held images.")
    correction_pending: bool = Field(description="The report still has the former details.")
    sent_under_former_details: str | None
    unconfirmed: Unconfirmed | None = Field(description="Entered under another patient ID.")
    priors: list[Prior] = Field(description=f"The latest {LISTED_PRIORS} earlier studies.")
    comparison_outdated: bool


def conflicts(store: Store, session: Session, site: str | None, limit: int) -> list[Conflict]:
    query = select(Study, OtherDetails).join(OtherDetails).where(at_site(Study.site, site))
    held = query.where(OtherDetails.standing == Standing.HELD).order_by(OtherDetails.id)
    return [
        Conflict(
            study_instance_uid=study.uid,
            site=study.site,
            details=Details.from_details(details_of(study)),
            held=Other.from_row(store, study, row),
        )
        for study, row in session.execute(held.limit(limit))
    ]


def priors(session: Session, study: Study) -> list[Prior]:
    quoted = find_version(session, study).prior_uid if study.version else None
    decided = decisions(session, study)
    found = []
    for prior, alike in earlier_studies(session, study)[:LISTED_PRIORS]:
        by_rule = "same" if alike is Likeness.SAME else "offered"
        by_reader = "accepted" if alike is Likeness.SAME else "rejected"
        found.append(
            Prior(
                study_instance_uid=prior.uid,
                details=Details.from_details(details_of(prior)),
                state=by_reader if prior.id in decided else by_rule,
                doubts=doubts(details_of(study), details_of(prior)),
                compared=prior.uid == quoted,
            )
        )
    return found


def unconfirmed(study: Study) -> Unconfirmed | None:
    clinical, outcome = dict(study.unconfirmed_clinical or {}), study.unconfirmed_outcome
    impression = clinical.pop(IMPRESSION, None)
    said = [f"{label(name)}: {value_words(name, value)}" for name, value in clinical.items()]
    said += [f"Impression: {impression}"] if impression else []
    said += [f"Outcome: {outcome}"] if outcome else []
    if not said or study.amendment:  # The clinical values join with the new version.
        return None
    return Unconfirmed(clinical=clinical, impression=impression, outcome=outcome, wording=said)


@router.get("/api/v1/studies/{study_uid}/identity")
def get_identity(shared: Shared, caller: Staff, study_uid: StudyUid) -> Identity:
    """Everything about whose study this is that may need a person."""
    with shared.store.read() as session:
        study = caller.find(session, study_uid)
        settled = study.version is not None and not study.amendment
        found = Identity(
            details=Details.from_details(details_of(study)),
            others=[Other.from_row(shared.store, study, x) for x in other_details(session, study)],
            correction_pending=study.amendment is not None,
            sent_under_former_details=sent_under_former_details(session, study),
            unconfirmed=unconfirmed(study),
            priors=priors(session, study),
            comparison_outdated=settled and is_outdated(session, study),
        )
    shared.audit.saw(caller, "saw the study", [(study.uid, study.site)])
    return found


def one_field(name: str, schema: dict[str, object]) -> dict[str, object]:
    only = {"required": [name], "additionalProperties": False}
    return takes({"type": "object", "properties": {name: schema}, **only})


def flag(body: FlatObject, name: str) -> bool:
    if list(body) != [name] or not isinstance(value := body[name], bool):
        raise DeclinedError(f'the body must be {{"{name}": true}} or {{"{name}": false}}')
    return value


@router.post(
    "/api/v1/studies/{study_uid}/identity/{details_id}",
    responses=documented(409, 413, 422),
    openapi_extra=one_field("action", {"type": "string", "enum": list(Settlement)}),
)
def settle_details(
    shared: Shared,
    caller: Operator,
    study_uid: StudyUid,
    details_id: Annotated[int, Path(ge=1, le=MAX_ID)],
    body: FlatObject,
) -> StudySummary:
    """Settle held images, or `adopt` former details again. Answers with the images' study."""
    study = visible_study(shared, caller, study_uid)
    if list(body) != ["action"] or body["action"] not in list(Settlement):
        raise DeclinedError(f"the body's one field, action, must be {' or '.join(Settlement)}")
    how = Settlement(body["action"])
    home = settle(shared.store, study.uid, details_id, how, caller.name)
    shared.audit.changed(caller, f"settled other details: {how}", [(study.uid, study.site)])
    return StudySummary.from_study(visible_study(shared, caller, home))


@router.put(
    "/api/v1/studies/{study_uid}/unconfirmed",
    responses=CHANGES,
    openapi_extra=one_field("confirm", {"type": "boolean"}),
)
def put_unconfirmed(
    shared: Shared, caller: Reader, study_uid: StudyUid, body: FlatObject, if_match: IfMatch = None
) -> StudySummary:
    """Confirm, or discard, the clinical values and outcome from before the patient ID changed."""
    seen, keep = (
        seen_version(visible_study(shared, caller, study_uid), if_match),
        flag(body, "confirm"),
    )
    settle_unconfirmed(shared.store, shared.models, study_uid, seen, caller.name, keep)
    done = "confirmed" if keep else "discarded"
    return changed_study(shared, caller, study_uid, f"{done} values from a former patient ID")


@router.put(
    "/api/v1/studies/{study_uid}/priors/{prior_uid}",
    responses=CHANGES,
    openapi_extra=one_field("same_patient", {"type": "boolean"}),
)
def put_prior(
    shared: Shared,
    caller: Reader,
    study_uid: StudyUid,
    prior_uid: StudyUid,
    body: FlatObject,
    if_match: IfMatch = None,
) -> StudySummary:
    """Say whether an earlier study is this patient's. The comparison and the export follow."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    same = flag(body, "same_patient")
    decide_prior(shared.store, study_uid, seen, prior_uid, same, caller.name)
    return changed_study(shared, caller, study_uid, f"{'accepted' if same else 'rejected'} a prior")


@router.post("/api/v1/studies/{study_uid}/comparison", responses=documented(412))
def post_comparison(
    shared: Shared, caller: Reader, study_uid: StudyUid, if_match: IfMatch = None
) -> StudySummary:
    """Bring a signed report's comparison up to date, in a new preliminary version."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    update_comparison(shared.store, study_uid, seen, caller.name)
    return changed_study(shared, caller, study_uid, "updated the comparison")
