"""STOW-RS (PS3.18 10.5): the same intake as C-STORE, streamed."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MAX_BOUNDARY_LENGTH, parse_options_header
from sqlalchemy import select

from lobewise_gateway.auth import Caller, Storer
from lobewise_gateway.bodies import takes
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.parameters import StudyUid
from lobewise_gateway.problems import documented, problem
from lobewise_services.intake.multipart import Results, Unpacker
from lobewise_services.intake.refusals import TRY_AGAIN
from lobewise_services.intake.transfer import Sender, Transfer
from lobewise_services.store.tables import Study

MEDIA_TYPE = "application/dicom+json"
OUTCOMES = {
    200: "Every instance is on disk.",
    202: "Some are on disk, and Failed SOP Sequence lists the rest.",
    409: "Every instance was refused.",
}
MULTIPART = 'multipart/related; type="application/dicom"'
BARE = ("application/octet-stream", "application/dicom")
BODY = takes({"type": "string", "format": "binary"}, MULTIPART, *BARE)

router = APIRouter(
    tags=["dicomweb"],
    default_response_class=Response,
    responses=documented(415)
    | {
        status: {"description": text, "content": {MEDIA_TYPE: {"schema": {"type": "object"}}}}
        for status, text in OUTCOMES.items()
    },
)


@router.post("/dicomweb/studies", openapi_extra=BODY)
async def store_instances(request: Request, shared: Shared, caller: Storer) -> Response:
    """Store DICOM Part 10 files. The end of the request says that the sender has finished."""
    return await receive(request, shared, caller, None)


@router.post("/dicomweb/studies/{study_uid}", openapi_extra=BODY)
async def store_study_instances(
    request: Request, shared: Shared, caller: Storer, study_uid: StudyUid
) -> Response:
    """The same, but an instance of any other study is refused."""
    return await receive(request, shared, caller, study_uid)


async def receive(request: Request, shared: Context, caller: Caller, uid: str | None) -> Response:
    boundary = boundary_of(request)
    transfer = Transfer(shared.store, Sender(caller.name, caller.site, caller.site is not None))
    unpacker = Unpacker(transfer, boundary, uid)
    try:
        with suppress(FormParserError):  # The unpacker is then not `whole`, which the answer says.
            async for chunk in request.stream():
                await run_in_threadpool(unpacker.feed, chunk)
            await run_in_threadpool(unpacker.end_of_body)
    finally:
        await run_in_threadpool(finish, shared, caller, unpacker)
    return answer(unpacker.results)


def boundary_of(request: Request) -> bytes | None:
    """None for one bare file, which the standard lacks but is all that `curl` can easily send."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower().decode("latin-1") in BARE:
        return None
    part_kind = options.get(b"type", b"application/dicom").lower()
    if kind.lower() != b"multipart/related" or not part_kind.startswith(b"application/dicom"):
        raise HTTPException(415, f"send {MULTIPART}")
    if part_kind.startswith(b"application/dicom+"):
        raise HTTPException(415, "send Part 10 files, not metadata with bulk data")
    boundary = options.get(b"boundary", b"")
    if not 0 < len(boundary) <= MAX_BOUNDARY_LENGTH:
        raise HTTPException(400, "the Content-Type has no usable boundary")
    return boundary


def finish(shared: Context, caller: Caller, unpacker: Unpacker) -> None:
    unpacker.close()
    uids = {receipt.study_uid for receipt in unpacker.results.stored}
    with shared.store.read() as session:
        subjects = session.execute(select(Study.uid, Study.site).where(Study.uid.in_(uids))).all()
    shared.audit.saw(caller, "stored instances", [(uid, site) for uid, site in subjects])


def answer(results: Results) -> Response:
    stored, refused = results.stored, results.refused
    if not stored and not refused:
        return problem(400, "the body holds no whole part between its boundaries")
    # A sender may take 202 for success, so what it ought to send again gets 503.
    if passing := next((each for each in refused if each.refusal in TRY_AGAIN), None):
        return problem(503, str(passing), {"Retry-After": "60"})
    successes = [reference(each.sop_class_uid, each.sop_instance_uid) for each in stored]
    failures = [
        reference(each.sop_class_uid, each.sop_instance_uid)
        | {"00081197": element("US", each.status)}  # Failure Reason
        for each in refused
    ]
    body = {"00081190": element("UR")}  # Retrieve URL, empty since there is no WADO-RS.
    if failures:
        body["00081198"] = element("SQ", *failures)  # Failed SOP Sequence
    if successes:
        body["00081199"] = element("SQ", *successes)  # Referenced SOP Sequence
    status = 200 if not refused else 202 if stored else 409
    headers = {"Warning": f'299 lobewise "{refused[0]}"'} if refused else None
    return JSONResponse(body, status, headers, MEDIA_TYPE)


def reference(sop_class_uid: str, sop_instance_uid: str) -> dict[str, Any]:
    return {"00081150": element("UI", sop_class_uid), "00081155": element("UI", sop_instance_uid)}


def element(vr: str, *values: object) -> dict[str, Any]:
    """An attribute in DICOM JSON (PS3.18 F.2), where an empty one has no Value."""
    return {"vr": vr, "Value": values} if any(values) else {"vr": vr}
