"""Parameters that several routes share. The bounds keep every value fit for either database."""

from typing import Annotated

from fastapi import Depends, Header, HTTPException, Path, Query, Request

NO_NUL = r"^[^\x00]*$"
MAX_WAIT_S = 3600
MAX_ID = 2**53

StudyUid = Annotated[str, Path(pattern=r"^[0-9][0-9.]{0,63}$", description="Study Instance UID.")]
Wait = Annotated[
    float, Query(ge=0, le=MAX_WAIT_S, description="Seconds to wait for something to answer.")
]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most items on a page.")]
Text = Annotated[str | None, Query(max_length=256, pattern=NO_NUL)]
Version = Annotated[
    int | None, Query(ge=1, le=MAX_ID, description="An earlier version. By default, the current.")
]
Position = Annotated[
    str | None, Query(pattern=r"^[0-9]{1,18}$", description="The `next` of the page before.")
]
IfMatch = Annotated[
    str | None, Header(description="The ETag of the report that this change is based on.")
]
IfNoneMatch = Annotated[
    str | None, Header(description="The ETag that the client has. With `wait`, waits for another.")
]

Coordinate = Annotated[float, Query(ge=-1e6, le=1e6, description="In DICOM's LPS millimetres.")]


async def _point(x: Coordinate, y: Coordinate, z: Coordinate) -> tuple[float, float, float]:
    return x, y, z


Point = Annotated[tuple[float, float, float], Depends(_point)]


def refuse_unknown_parameters(request: Request) -> None:
    """A misspelt filter would otherwise answer with every patient's studies."""
    if not request.query_params:
        return
    methods = request.app.openapi()["paths"].get(request.scope["route"].path_format, {})
    declared = methods.get(request.method.lower(), {}).get("parameters", ())
    known = [each["name"] for each in declared if each["in"] == "query"]
    if unknown := [name for name in request.query_params if name not in known]:
        takes = ", ".join(known) or "none"
        raise HTTPException(400, f"unknown parameter {unknown[0]!r}; this route takes {takes}")
