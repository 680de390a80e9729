"""What a workstation polls: a study's report in each of its forms, and the change feed."""

import json
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import FileResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.forms.registry import SERVED
from lobewise.report.model import Report
from lobewise_gateway.auth import Caller, Staff
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.etags import etag, matches
from lobewise_gateway.parameters import IfNoneMatch, Limit, Position, StudyUid, Version, Wait
from lobewise_gateway.problems import documented, problem
from lobewise_gateway.schemas import ChangeEntry, ChangePage, Pending, ServedReport
from lobewise_gateway.waiting import ANY_STUDY, Poll
from lobewise_gateway.wording import ReportWords, word_report
from lobewise_services.access.tokens import at_site
from lobewise_services.errors import NotFoundError
from lobewise_services.store.studies import find_version
from lobewise_services.store.tables import PENDING, Change, ReportVersion, Study
from lobewise_services.studies.forms import form_path

router = APIRouter(tags=["reports"])

ETAG = {"ETag": {"description": "For If-Match and If-None-Match.", "schema": {"type": "string"}}}
WITH_REPORT: dict[int | str, dict[str, Any]] = {200: {"model": ServedReport, "headers": ETAG}}
WITHOUT_REPORT: dict[int | str, dict[str, Any]] = documented(404, 422) | {
    202: {
        "description": "The study is known, and has no report yet.",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pending"}}},
    }
}


def report_response(study: Study, version: ReportVersion) -> Response:
    """The stored JSON, unparsed, with the study's present state added."""
    pending = study.status in PENDING
    state = {"update_pending": pending, "update_error": None if pending else study.reason}
    body = f"{version.body.rstrip()[:-1]},{json.dumps(state)[1:]}"
    return Response(body, 200, {"ETag": etag(study, version.version)}, "application/json")


def find_report(
    session: Session, caller: Caller, uid: str, number: int | None
) -> tuple[Study, ReportVersion] | Response:
    """The version asked for, or the answer that says why there is none."""
    try:
        study = caller.find(session, uid)
        if study.status in PENDING and (number or 1) > (study.version or 0):
            pending = Pending(study_instance_uid=uid, status=study.status)
            return Response(
                pending.model_dump_json(), 202, {"Retry-After": "1"}, "application/json"
            )
        if study.version is None:
            detail = f"the study has no report: {study.status}. {study.reason or ''}".strip()
            return problem(422, detail, study_status=study.status, reason=study.reason)
        return study, find_version(session, study, number)
    except NotFoundError as error:
        return problem(404, str(error))


def report_poll(
    shared: Context,
    caller: Caller,
    uid: str,
    number: int | None,
    respond: Callable[[Study, ReportVersion], Response],
    variant: Hashable,
) -> Poll:
    """It waits while the study is unknown, pending, or unchanged for this client."""

    def look() -> tuple[Response, bool]:
        with shared.store.read() as session:
            found = find_report(session, caller, uid, number)
        response = found if isinstance(found, Response) else respond(*found)
        return response, response.status_code not in (202, 304, 404)

    return Poll(uid, (caller, uid, number, variant), look)


@router.get(
    "/api/v1/studies/{study_uid}/report",
    responses=WITH_REPORT | WITHOUT_REPORT | {304: {"description": "Still the same ETag."}},
)
async def get_report(
    shared: Shared,
    caller: Staff,
    study_uid: StudyUid,
    wait: Wait = 0,
    version: Version = None,
    if_none_match: IfNoneMatch = None,
) -> Response:
    """The report. During a rerun it is the last one, with `update_pending`."""

    def respond(study: Study, found: ReportVersion) -> Response:
        tag = etag(study, found.version)
        if matches(if_none_match, tag):
            return Response(status_code=304, headers={"ETag": tag})
        shared.audit.saw(caller, f"saw report version {found.version}", [(study.uid, study.site)])
        return report_response(study, found)

    poll = report_poll(shared, caller, study_uid, version, respond, ("report", if_none_match))
    return await shared.waiting.answer(poll, wait, caller.token_hash)


@router.get(
    "/api/v1/studies/{study_uid}/wording", response_model=ReportWords, responses=WITHOUT_REPORT
)
def get_wording(
    shared: Shared, caller: Staff, study_uid: StudyUid, version: Version = None
) -> ReportWords | Response:
    """The report's figures and caveats, as the study page shows them. Not for programs to parse."""
    with shared.store.read() as session:
        found = find_report(session, caller, study_uid, version)
    if isinstance(found, Response):
        return found
    study, row = found
    shared.audit.saw(caller, f"saw report version {row.version}", [(study.uid, study.site)])
    return word_report(Report.model_validate_json(row.body))


def form_route(name: str, media_type: str) -> Callable[..., Awaitable[Response]]:
    async def get_form(
        shared: Shared, caller: Staff, study_uid: StudyUid, wait: Wait = 0, version: Version = None
    ) -> Response:
        def respond(study: Study, found: ReportVersion) -> Response:
            path = form_path(shared.store, study.uid, name, found.version)
            action = f"downloaded {name} of version {found.version}"
            shared.audit.saw(caller, action, [(study.uid, study.site)])
            return FileResponse(
                path,
                headers={"ETag": etag(study, found.version)},
                media_type=media_type,
                filename=f"{study.uid}-v{found.version}-{name}",
                stat_result=path.stat(),
            )

        poll = report_poll(shared, caller, study_uid, version, respond, name)
        return await shared.waiting.answer(poll, wait, caller.token_hash)

    return get_form


for name, form in SERVED.items():
    is_json = form.media_type.endswith("json")
    schema = {"type": "object"} if is_json else {"type": "string", "format": "binary"}
    content = {form.media_type: {"schema": schema}}
    router.add_api_route(
        f"/api/v1/studies/{{study_uid}}/{name}",
        form_route(name, form.media_type),
        name=f"get_{name.replace('.', '_')}",
        description=form.description,
        response_class=Response,
        responses=WITHOUT_REPORT | {200: {"content": content, "headers": ETAG}},
    )


@router.get("/api/v1/changes", response_model=ChangePage)
async def list_changes(
    shared: Shared, caller: Staff, since: Position = None, wait: Wait = 0, limit: Limit = 100
) -> Response:
    """Every new report version, skip and failure, in order, with none missed."""
    query = (
        select(Change.__table__)
        .where(Change.id > int(since or 0), at_site(Change.site, caller.site))
        .order_by(Change.id)
        .limit(limit)
    )

    def look() -> tuple[Response, bool]:
        with shared.store.read() as session:
            items = [
                ChangeEntry(cursor=str(row.id), study_instance_uid=row.study_uid, **row._mapping)
                for row in session.execute(query)
            ]
        page = ChangePage(items=items, next=items[-1].cursor if items else since or "0")
        return Response(page.model_dump_json(), media_type="application/json"), bool(items)

    poll = Poll(ANY_STUDY, (caller.site, since, limit), look)
    return await shared.waiting.answer(poll, wait, caller.token_hash)
