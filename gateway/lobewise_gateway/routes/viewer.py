"""Slices of the analysed chest, for the study page."""

import gzip
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response
from pydantic import Field

from lobewise.forms.figures import quantity
from lobewise_gateway.auth import Caller, Staff, visible_study
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.parameters import Point, StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.schemas import Schema
from lobewise_services.review import masks
from lobewise_services.store.view import Plane, View

router = APIRouter(tags=["viewer"], responses=documented(404))

RAW = "application/octet-stream"


class Geometry(Schema):
    """An upright grid: x runs to the patient's left, y to the back and z to the head."""

    id: str = Field(description="Changes when the images or the masks do.")
    size_xyz: list[int]
    spacing_xyz_mm: list[float]
    origin_mm: list[float]


class LesionSize(Schema):
    volume_ml: float
    wording: str = Field(description="The volume as the page shows it.")


def open_view(shared: Context, caller: Caller, uid: str) -> View:
    study = visible_study(shared, caller, uid)
    view = masks.current_view(shared.store, uid)
    shared.audit.saw(caller, "saw the images", [(uid, study.site)])
    return view


@router.get("/api/v1/studies/{study_uid}/view")
def get_view(shared: Shared, caller: Staff, study_uid: StudyUid) -> Geometry:
    """The grid that the slices lie on. Gone once the images have passed their retention time."""
    view = open_view(shared, caller, study_uid)
    return Geometry(
        id=view.name,
        size_xyz=view.grid.shape_zyx[::-1],
        spacing_xyz_mm=view.grid.spacing_xyz_mm.tolist(),
        origin_mm=view.grid.affine[:3, 3].tolist(),
    )


@router.get("/api/v1/studies/{study_uid}/view/lesion", responses=documented(422))
def get_lesion(shared: Shared, caller: Staff, study_uid: StudyUid, point_mm: Point) -> LesionSize:
    """How much would go if the lesion at a point were dropped."""
    view = open_view(shared, caller, study_uid)
    volume_ml = masks.lesion_ml_at(view, point_mm)
    return LesionSize(volume_ml=volume_ml, wording=str(quantity("lesion_ml", volume_ml)))


@router.get(
    "/api/v1/studies/{study_uid}/view/{plane}/{index}",
    response_class=Response,
    responses=documented(422)
    | {200: {"content": {RAW: {"schema": {"type": "string", "format": "binary"}}}}},
)
def get_slice(
    request: Request,
    shared: Shared,
    caller: Staff,
    study_uid: StudyUid,
    plane: Plane,
    index: Annotated[int, Path(ge=0, description="Along z, y or x, as the plane has it.")],
) -> Response:
    """Rows from the top, in little-endian 16 bits.

    Bits 0-10 are HU + 1024, bits 11-13 the lobe or 6 for pleural fluid, and bits 14-15 the
    lesion class.
    """
    pixels = open_view(shared, caller, study_uid).slice(plane, index).tobytes()
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(pixels, media_type=RAW)
    return Response(gzip.compress(pixels, 1), 200, {"Content-Encoding": "gzip"}, RAW)
