"""What a reader changes: signs, clinical values, the outcome, the signature."""

from fastapi import APIRouter, Response

from lobewise.diagnosis.revision import MAX_IMPRESSION_LENGTH
from lobewise.errors import DeclinedError
from lobewise.report.definitions import SCALE_TERMS
from lobewise.report.signs import CLINICAL, SIGNS, canonical
from lobewise_gateway.auth import Caller, Reader, visible_study
from lobewise_gateway.bodies import FlatObject, answers_schema, takes
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.etags import etag, require_seen_outcome, seen_version
from lobewise_gateway.parameters import IfMatch, StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.routes.reports import ETAG, WITH_REPORT, report_response
from lobewise_gateway.schemas import StudySummary
from lobewise_services.review import reading
from lobewise_services.store.studies import find_version
from lobewise_services.studies.requests import MAX_OUTCOME_LENGTH, clean_outcome, record_outcome

router = APIRouter(tags=["review"], responses=documented(404, 409, 412))

REFUSALS = documented(413, 422, 428)
IMPRESSION_SCHEMA = {
    "type": "object",
    "properties": {
        "impression": {
            "type": ["string", "null"],
            "maxLength": MAX_IMPRESSION_LENGTH,
            "description": "The reader's own words. Null or blank text withdraws them.",
        }
    },
    "required": ["impression"],
    "additionalProperties": False,
}
OUTCOME_SCHEMA = {
    "type": "object",
    "properties": {
        "outcome": {
            "type": ["string", "null"],
            "maxLength": MAX_OUTCOME_LENGTH,
            "description": "Such as COVID-19 or influenza. Null withdraws it.",
        }
    },
    "required": ["outcome"],
    "additionalProperties": False,
}


def changed_report(shared: Context, caller: Caller, uid: str, action: str) -> Response:
    with shared.store.read() as session:
        study = caller.find(session, uid)
        version = find_version(session, study)
    shared.audit.changed(caller, f"{action} (version {study.version})", [(uid, study.site)])
    return report_response(study, version)


def changed_study(shared: Context, caller: Caller, uid: str, action: str) -> StudySummary:
    study = visible_study(shared, caller, uid)
    shared.audit.changed(caller, action, [(uid, study.site)])
    return StudySummary.from_study(study)


@router.put(
    "/api/v1/studies/{study_uid}/signs",
    responses=WITH_REPORT | REFUSALS,
    openapi_extra=takes(answers_schema(SIGNS | SCALE_TERMS)),
)
def put_signs(
    shared: Shared, caller: Reader, study_uid: StudyUid, body: FlatObject, if_match: IfMatch = None
) -> Response:
    """Confirm or change signs, or conclude on any of the scales. Answers with the new scores."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    reading.record_answers(shared.store, shared.models, study_uid, seen, caller.name, signs=body)
    return changed_report(shared, caller, study_uid, "gave signs")


@router.put(
    "/api/v1/studies/{study_uid}/clinical",
    responses=WITH_REPORT | REFUSALS,
    openapi_extra=takes(answers_schema(CLINICAL | SCALE_TERMS)),
)
def put_clinical(
    shared: Shared, caller: Reader, study_uid: StudyUid, body: FlatObject, if_match: IfMatch = None
) -> Response:
    """Give symptoms and laboratory values. Answers with the new scores."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    reading.record_answers(shared.store, shared.models, study_uid, seen, caller.name, clinical=body)
    return changed_report(shared, caller, study_uid, "gave clinical values")


@router.put(
    "/api/v1/studies/{study_uid}/impression",
    responses=WITH_REPORT | REFUSALS,
    openapi_extra=takes(IMPRESSION_SCHEMA),
)
def put_impression(
    shared: Shared, caller: Reader, study_uid: StudyUid, body: FlatObject, if_match: IfMatch = None
) -> Response:
    """Give the words that stand first in every form. Answers with the new version."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    text = next(iter(body.values()), None)
    if [canonical(key) for key in body] != ["impression"] or not isinstance(text, str | None):
        raise DeclinedError('the body must be like {"impression": "Right lower lobe pneumonia."}')
    reading.record_impression(shared.store, shared.models, study_uid, seen, caller.name, text)
    return changed_report(shared, caller, study_uid, "gave an impression")


@router.post("/api/v1/studies/{study_uid}/verify", responses=WITH_REPORT)
def verify_report(
    shared: Shared, caller: Reader, study_uid: StudyUid, if_match: IfMatch = None
) -> Response:
    """Sign the report under the token's name. Answers with the verified version."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    reading.sign_report(shared.store, shared.models, study_uid, seen, caller.name)
    return changed_report(shared, caller, study_uid, "signed")


@router.put(
    "/api/v1/studies/{study_uid}/outcome",
    responses=REFUSALS | {200: {"headers": ETAG}},
    openapi_extra=takes(OUTCOME_SCHEMA),
)
def put_outcome(
    shared: Shared,
    caller: Reader,
    study_uid: StudyUid,
    body: FlatObject,
    response: Response,
    if_match: IfMatch = None,
) -> StudySummary:
    """Record the final diagnosis, against which models are judged. The report stays as it is."""
    study = visible_study(shared, caller, study_uid)
    outcome = parse_outcome(body)
    if if_match is not None or outcome != study.outcome:
        require_seen_outcome(study, if_match)
    record_outcome(shared.store, study_uid, outcome, caller.name, replaces=study.outcome)
    study.outcome = outcome  # The tag covers this change, and none that the caller has not seen.
    response.headers["ETag"] = etag(study, study.version)
    return changed_study(shared, caller, study_uid, "recorded the outcome")


def parse_outcome(body: FlatObject) -> str | None:
    if [canonical(key) for key in body] not in (["outcome"], ["diagnosis"]):
        raise DeclinedError('the body must be like {"outcome": "COVID-19"}')
    (outcome,) = body.values()
    return clean_outcome(outcome)
