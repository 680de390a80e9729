"""Slices of the analysed chest, for the study page."""

import gzip
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from lobewise.findings.hull import NORMALS_XY
from lobewise.forms.figures import quantity
from lobewise_gateway.auth import Caller, Staff, visible_study
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.parameters import Point, StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.schemas import Schema
from lobewise_services.review import masks
from lobewise_services.review import view as viewing
from lobewise_services.store.view import Plane, View, hu_bits

router = APIRouter(tags=["viewer"], responses=documented(404))

RAW = "application/octet-stream"
PIXELS: dict[str, Any] = {
    "response_class": Response,
    "responses": documented(422)
    | {200: {"content": {RAW: {"schema": {"type": "string", "format": "binary"}}}}},
}


class Geometry(Schema):
    """An upright grid: x runs to the patient's left, y to the back and z to the head."""

    id: str = Field(description="Changes when the images or the masks do.")
    size_xyz: list[int]
    spacing_xyz_mm: list[float]
    origin_mm: list[float]


class LesionSize(Schema):
    volume_ml: float
    wording: str = Field(description="The volume as the page shows it.")


class Landmarks(Schema):
    lungs_z_mm: list[float] = Field(description="The base and the apex.")
    lobes: dict[str, list[float]] = Field(
        description="A point in each lobe, on its largest disease."
    )


class Chest(Schema):
    """A voxel is inside if each normal's product with its (x, y) is at most its level's number."""

    normals_xy: list[list[int]]
    levels: list[list[int]]


class SourceGeometry(Schema):
    """In LPS millimetres: one pixel's step along a row and down a column, and each first pixel."""

    columns: int
    rows: int
    across_mm: list[float]
    down_mm: list[float]
    origins_mm: list[list[float]]
    numbers: list[int | None] = Field(description="Each image's instance or frame number.")
    wording: str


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


@router.get("/api/v1/studies/{study_uid}/view/landmarks")
def get_landmarks(shared: Shared, caller: Staff, study_uid: StudyUid) -> Landmarks:
    """Where the lungs and each lobe lie."""
    found = viewing.find_landmarks(open_view(shared, caller, study_uid))
    lobes = {lobe.key: list(point) for lobe, point in found.lobes.items()}
    return Landmarks(lungs_z_mm=list(found.lungs_z_mm), lobes=lobes)


@router.get("/api/v1/studies/{study_uid}/view/chest")
def get_chest(shared: Shared, caller: Staff, study_uid: StudyUid) -> Chest:
    """How far a stroke with the reach `chest` may go."""
    hull = viewing.brush_limit(open_view(shared, caller, study_uid))
    return Chest(normals_xy=NORMALS_XY.tolist(), levels=hull.tolist())


@router.get("/api/v1/studies/{study_uid}/view/source")
def get_source(shared: Shared, caller: Staff, study_uid: StudyUid) -> SourceGeometry:
    """Where the images lie as they were sent. Not found unless they are axial."""
    open_view(shared, caller, study_uid)
    source = viewing.axial_source(shared.store, study_uid)
    between_rows, between_columns = source.pixel_spacing_mm
    return SourceGeometry(
        columns=source.columns,
        rows=source.rows,
        across_mm=[between_columns * each for each in source.orientation[:3]],
        down_mm=[between_rows * each for each in source.orientation[3:]],
        origins_mm=[list(each.position_mm) for each in source.slices],
        numbers=[each.frame_number or each.instance_number for each in source.slices],
        wording=f"{source.slice_thickness_mm:.3g} mm source",
    )


@router.get("/api/v1/studies/{study_uid}/view/source/slices/{index}", **PIXELS)
def get_source_slice(
    request: Request,
    shared: Shared,
    caller: Staff,
    study_uid: StudyUid,
    index: Annotated[int, Path(ge=0, description="In the order of `origins_mm`.")],
) -> Response:
    """One image at its own resolution, coded as a slice without masks."""
    open_view(shared, caller, study_uid)
    return send(request, hu_bits(viewing.source_slice(shared.store, study_uid, index)).tobytes())


@router.get("/api/v1/studies/{study_uid}/view/{plane}/{index}", **PIXELS)
def get_slice(
    request: Request,
    shared: Shared,
    caller: Staff,
    study_uid: StudyUid,
    plane: Plane,
    index: Annotated[int, Path(ge=0, description="Along z, y or x, as the plane has it.")],
    count: Annotated[int, Query(ge=1, le=32, description="Slices in a row, from `index`.")] = 1,
) -> Response:
    """Rows from the top, in little-endian 16 bits.

    Bits 0-10 are HU + 1024, bits 11-13 the lobe or 6 for pleural fluid, and bits 14-15 the
    lesion class.
    """
    view = open_view(shared, caller, study_uid)
    return send(request, b"".join(view.slice(plane, index + n).tobytes() for n in range(count)))


def send(request: Request, pixels: bytes) -> Response:
    if "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(pixels, media_type=RAW)
    return Response(gzip.compress(pixels, 1), 200, {"Content-Encoding": "gzip"}, RAW)
