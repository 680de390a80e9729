"""List, describe, retry, expedite and erase studies."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BeforeValidator, Field
from sqlalchemy import select
from sqlalchemy.orm import defer

from lobewise_gateway.auth import Operator, Staff, visible_study
from lobewise_gateway.context import Shared
from lobewise_gateway.etags import seen_version
from lobewise_gateway.parameters import NO_NUL, IfMatch, Limit, StudyUid, Text
from lobewise_gateway.problems import documented
from lobewise_gateway.schemas import Page, Schema, StudyDetail, StudySummary
from lobewise_services.errors import NotFoundError
from lobewise_services.review import presence, worklist
from lobewise_services.store.tables import Delivery, Event, ReportVersion, Series, Status
from lobewise_services.studies import erasure, requests

router = APIRouter(tags=["studies"])

Search = Annotated[
    str,
    Query(max_length=256, pattern=NO_NUL, description="Parts of a name, ID or accession number."),
]
Cursor = Annotated[
    str | None, Query(pattern=worklist.CURSOR_PATTERN, description="The last page's `next`.")
]
Day = Annotated[
    date | None,
    Query(description="Of the study, this day included."),
    BeforeValidator(date.fromisoformat),  # Pydantic would read a number as seconds since 1970.
]


class ListedStudy(StudySummary):
    open_by: list[str] = Field(description="Who else has its page open.")


@router.get("/api/v1/studies")
def list_studies(
    shared: Shared,
    caller: Staff,
    accession_number: Text = None,
    patient_id: Text = None,
    status: Status | None = None,
    site: Text = None,
    search: Search = "",
    signed: Annotated[
        bool | None, Query(description="False leaves out fetched and skipped studies too.")
    ] = None,
    fetched: bool | None = None,
    urgent: bool | None = None,
    date_from: Day = None,
    date_to: Day = None,
    sort: worklist.Order = worklist.Order.NEWEST,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Page[ListedStudy]:
    """The newest first, urgent orders first, or those with the largest share of lung affected."""
    if site is not None and not caller.sees(site):
        raise NotFoundError("this token is limited to another site")
    filters = worklist.Filters(
        caller.site or site,
        accession_number,
        patient_id,
        status,
        search,
        signed,
        fetched,
        urgent,
        date_from,
        date_to,
    )
    with shared.store.read() as session:
        found, following = worklist.list_studies(session, filters, sort, cursor, limit)
        names = presence.others(session, [each.id for each in found], caller.name)
    if accession_number or patient_id or search:
        shared.audit.saw(caller, "found by search", [(each.uid, each.site) for each in found])
    else:
        shared.audit.saw(caller, "saw the worklist", [(None, filters.site)])
    items = [ListedStudy.from_study(each, open_by=names[each.id]) for each in found]
    return Page[ListedStudy](items=items, next=following)


@router.put("/api/v1/studies/{study_uid}/presence", responses=documented(404))
def put_presence(shared: Shared, caller: Staff, study_uid: StudyUid) -> list[str]:
    """Say that the study is open here, for the next 45 s. Answers with who else has it open."""
    study = visible_study(shared, caller, study_uid)
    presence.arrive(shared.store, study.id, caller.name)
    with shared.store.read() as session:
        return presence.others(session, [study.id], caller.name)[study.id]


@router.delete("/api/v1/studies/{study_uid}/presence", status_code=204, responses=documented(404))
def delete_presence(shared: Shared, caller: Staff, study_uid: StudyUid) -> None:
    """Say that the study has been closed."""
    presence.leave(shared.store, visible_study(shared, caller, study_uid).id, caller.name)


@router.get("/api/v1/studies/{study_uid}", responses=documented(404))
def get_study(shared: Shared, caller: Staff, study_uid: StudyUid) -> StudyDetail:
    """The state, each series and why it was or was not used, and the journal."""
    parts = {
        "series": select(Series).order_by(Series.used.desc(), Series.uid),
        "events": select(Event).order_by(Event.id),
        "deliveries": select(Delivery).order_by(Delivery.id),
        "versions": select(ReportVersion)
        .options(defer(ReportVersion.body))
        .order_by(ReportVersion.version),
    }
    with shared.store.read() as session:
        study = caller.find(session, study_uid)
        rows = {
            name: session.scalars(query.filter_by(study_id=study.id)).all()
            for name, query in parts.items()
        }
    shared.audit.saw(caller, "saw the study", [(study.uid, study.site)])
    return StudyDetail.from_study(study, images_removed_at=study.images_removed_at, **rows)


@router.post(
    "/api/v1/studies/{study_uid}/retry", status_code=202, responses=documented(404, 409, 412, 428)
)
def retry_study(
    shared: Shared, caller: Operator, study_uid: StudyUid, if_match: IfMatch = None
) -> StudySummary:
    """Analyse the study again. After a signed report this needs If-Match."""
    study = visible_study(shared, caller, study_uid)
    requests.retry(shared.store, study.uid, caller.name, seen_version(study, if_match))
    shared.audit.changed(caller, "retried", [(study.uid, study.site)])
    return StudySummary.from_study(visible_study(shared, caller, study_uid))


@router.post("/api/v1/studies/{study_uid}/expedite", responses=documented(404))
def expedite_study(shared: Shared, caller: Staff, study_uid: StudyUid) -> StudySummary:
    """Move the study to the front of the queue."""
    study = visible_study(shared, caller, study_uid)
    requests.expedite(shared.store, study.uid, caller.name)
    shared.audit.changed(caller, "expedited", [(study.uid, study.site)])
    return StudySummary.from_study(visible_study(shared, caller, study_uid))


class Erased(Schema):
    quoted_by: list[erasure.SignedReport] = Field(
        description="Signed reports that were compared with it, and keep its figures."
    )


@router.delete(
    "/api/v1/studies/{study_uid}",
    response_model=Erased,
    responses=documented(404) | {204: {"description": "Erased, and no signed report quotes it."}},
)
def erase_study(shared: Shared, caller: Operator, study_uid: StudyUid) -> Erased | Response:
    """Erase the images, every report and the pending deliveries. The audit trail stays."""
    study = visible_study(shared, caller, study_uid)
    signed = erasure.erase(shared.store, study.uid)
    shared.audit.changed(caller, "erased", [(study.uid, study.site)])
    return Erased(quoted_by=signed) if signed else Response(status_code=204)
