"""A reader's changes to the masks. Each is measured by a worker, and becomes a new version."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, ValidationError

from lobewise.errors import DeclinedError
from lobewise.findings.edits import Edits
from lobewise_gateway.auth import Reader, visible_study
from lobewise_gateway.bodies import chunks, takes
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.etags import seen_version
from lobewise_gateway.parameters import MAX_ID, IfMatch, Point, StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.routes.review import REFUSALS, changed_study
from lobewise_gateway.schemas import Schema, StudySummary
from lobewise_services.review import masks

router = APIRouter(tags=["review"], responses=documented(404, 409, 412))

MAX_MASK_BYTES = 2**30
MAX_EDITS_BYTES = 2**22
A_FILE = takes(
    {"type": "string", "format": "binary"}, "application/octet-stream", "application/dicom"
)


class Effects(Schema):
    effects: list[str] = Field(description="As the page shows them. Not for programs to parse.")


@asynccontextmanager
async def uploaded(request: Request, shared: Context) -> AsyncIterator[Path]:
    with TemporaryDirectory(dir=shared.store.spool) as folder:
        upload = Path(folder, "upload")
        with upload.open("wb") as file:
            async for chunk in chunks(request, MAX_MASK_BYTES):
                await run_in_threadpool(file.write, chunk)
        yield upload


async def read_edits(
    request: Request, shared: Shared, caller: Reader, study_uid: StudyUid
) -> Edits:
    await run_in_threadpool(visible_study, shared, caller, study_uid)
    content = b"".join([chunk async for chunk in chunks(request, MAX_EDITS_BYTES)])
    try:
        return Edits.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the body"
        raise DeclinedError(f"{place}: {first['msg']}") from None


def edits_schema() -> dict[str, Any]:
    """With each kind of edit written out, since a body's schema cannot bring definitions."""
    schema = Edits.model_json_schema()
    schema["properties"]["edits"]["items"] = {"oneOf": list(schema.pop("$defs").values())}
    return schema


@router.put(
    "/api/v1/studies/{study_uid}/lesions", status_code=202, responses=REFUSALS, openapi_extra=A_FILE
)
async def put_lesions(
    request: Request, shared: Shared, caller: Reader, study_uid: StudyUid, if_match: IfMatch = None
) -> StudySummary:
    """Measure again with a corrected mask: a SEG, or NIfTI (1 ground glass, 2 consolidation).

    The body is the file itself. The new version follows on the change feed.
    """
    study = await run_in_threadpool(visible_study, shared, caller, study_uid)
    seen = seen_version(study, if_match)
    async with uploaded(request, shared) as file:
        await run_in_threadpool(
            masks.replace_mask, shared.store, study_uid, seen, file, caller.name
        )
    return await run_in_threadpool(changed_study, shared, caller, study_uid, "uploaded a mask")


@router.post("/api/v1/studies/{study_uid}/lesions/check", responses=REFUSALS, openapi_extra=A_FILE)
async def check_lesions(
    request: Request, shared: Shared, caller: Reader, study_uid: StudyUid
) -> Effects:
    """What uploading this file would replace. Nothing is changed."""
    study = await run_in_threadpool(visible_study, shared, caller, study_uid)
    async with uploaded(request, shared) as file:
        effects = await run_in_threadpool(masks.upload_effects, shared.store, study_uid, file)
    await run_in_threadpool(shared.audit.saw, caller, "saw the study", [(study_uid, study.site)])
    return Effects(effects=effects)


@router.delete("/api/v1/studies/{study_uid}/lesions", status_code=202, responses=documented(422))
def drop_lesion(
    shared: Shared, caller: Reader, study_uid: StudyUid, point_mm: Point, if_match: IfMatch = None
) -> StudySummary:
    """Measure again without the connected lesion that holds a point."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    masks.drop_lesion(shared.store, study_uid, seen, point_mm, caller.name)
    return changed_study(shared, caller, study_uid, "dropped a lesion")


@router.post(
    "/api/v1/studies/{study_uid}/masks/edits",
    status_code=202,
    responses=REFUSALS,
    openapi_extra=takes(edits_schema()),
)
def edit_masks(
    shared: Shared,
    caller: Reader,
    study_uid: StudyUid,
    body: Annotated[Edits, Depends(read_edits)],
    if_match: IfMatch = None,
) -> StudySummary:
    """Make brush strokes and other edits on the current masks, together as one version."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    masks.edit_masks(shared.store, study_uid, seen, body.edits, caller.name)
    return changed_study(shared, caller, study_uid, "edited the masks")


@router.post(
    "/api/v1/studies/{study_uid}/masks/edits/check",
    responses=REFUSALS,
    openapi_extra=takes(edits_schema()),
)
def check_edits(
    shared: Shared, caller: Reader, study_uid: StudyUid, body: Annotated[Edits, Depends(read_edits)]
) -> Effects:
    """The volumes of ground glass and consolidation after these edits. Nothing is changed."""
    study = visible_study(shared, caller, study_uid)
    shared.audit.saw(caller, "saw the study", [(study_uid, study.site)])
    return Effects(effects=masks.edit_effects(shared.store, study_uid, body.edits))


@router.post("/api/v1/studies/{study_uid}/masks/restore", status_code=202, responses=REFUSALS)
def restore_masks(
    shared: Shared,
    caller: Reader,
    study_uid: StudyUid,
    version: Annotated[int, Query(ge=1, le=MAX_ID, description="The version whose masks return.")],
    if_match: IfMatch = None,
) -> StudySummary:
    """Measure an earlier version's masks again, voxel for voxel. A reader's answers stay."""
    seen = seen_version(visible_study(shared, caller, study_uid), if_match)
    masks.restore_masks(shared.store, study_uid, seen, version, caller.name)
    return changed_study(shared, caller, study_uid, f"restored the masks of version {version}")
