"""Every error as an RFC 9457 problem."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from sqlalchemy.exc import OperationalError, TimeoutError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from lobewise.errors import DeclinedError
from lobewise_services.errors import (
    ConflictError,
    NotFoundError,
    StaleVersionError,
    VersionRequiredError,
)
from lobewise_services.store.tables import Status

log = logging.getLogger("lobewise.http")

MEDIA_TYPE = "application/problem+json"
MEANINGS = {
    400: "A parameter or the body is malformed.",
    401: "The token is missing, unknown or revoked.",
    403: "The token lacks the role, or a browser sent no CSRF token.",
    404: "There is no such thing, or it belongs to another site.",
    409: "The study's present state does not allow this.",
    412: "The report has changed since the ETag in If-Match.",
    413: "The body is past the limit.",
    415: "The body's media type is not accepted.",
    422: "The request is understood and declined; `detail` says why.",
    428: "This would replace a reader's work, so it needs If-Match.",
    503: "The database or the disk is unavailable. Try again.",
}
# The first that fits applies.
STATUS_OF_REFUSAL = (
    (VersionRequiredError, 428),
    (StaleVersionError, 412),
    (ConflictError, 409),
    (NotFoundError, 404),
    (DeclinedError, 422),
)


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    study_status: Status | None = Field(None, description="Of a study that has no report.")
    reason: str | None = Field(None, description="Why that study was skipped or failed.")


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **more: Any
) -> Response:
    # A message may quote half of a surrogate pair from a JSON body.
    detail = detail.encode(errors="replace").decode()
    sentence = detail if detail.endswith((".", "?")) else f"{detail[:1].upper()}{detail[1:]}."
    body = Problem(title=HTTPStatus(status).phrase, status=status, detail=sentence, **more)
    return Response(body.model_dump_json(exclude_none=True), status, headers, MEDIA_TYPE)


def unauthorized() -> HTTPException:
    detail = "send a valid token as `Authorization: Bearer TOKEN`"
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI responses for these errors."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"description": MEANINGS[status], "content": content} for status in statuses}


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def stated(request: Request, error: HTTPException) -> Response:
        headers = dict(error.headers or {})
        route = getattr(request.scope.get("route"), "path", None)
        # FastAPI's Allow lists the methods of the path's first route only.
        if "Allow" in headers and route in app.openapi()["paths"]:
            methods = {
                *headers["Allow"].split(", "),
                *map(str.upper, app.openapi()["paths"][route]),
            }
            headers["Allow"] = ", ".join(sorted(methods))
        return problem(error.status_code, error.detail, headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        # 400, not FastAPI's 422, which to a polling client means a skipped study.
        faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        return problem(400, f"invalid {'; '.join(faults)}")

    @app.exception_handler(DeclinedError)
    async def declined(_: Request, error: DeclinedError) -> Response:
        status = next(status for kind, status in STATUS_OF_REFUSAL if isinstance(error, kind))
        advice = "; send the report's ETag as If-Match" if status == 428 else ""
        return problem(status, f"{error}{advice}")

    @app.exception_handler(ClientDisconnect)
    async def broken_off(_: Request, error: ClientDisconnect) -> Response:
        return problem(400, "the request was broken off")

    @app.exception_handler(OperationalError)
    @app.exception_handler(TimeoutError)
    @app.exception_handler(OSError)
    async def unavailable(_: Request, error: Exception) -> Response:
        log.error("the store is unavailable", exc_info=error)
        return problem(503, MEANINGS[503], {"Retry-After": "5"})

    @app.exception_handler(Exception)
    async def unexpected(_: Request, error: Exception) -> Response:
        return problem(500, "something went wrong; the gateway's log says where")
