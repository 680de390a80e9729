"""Request bodies. Routes read them through these, so only after the caller has been let in."""

from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from lobewise.diagnosis.json_input import parse_json_object
from lobewise.errors import DeclinedError
from lobewise.report.signs import Kind, Term

MAX_JSON_BYTES = 64 * 1024


async def chunks(request: Request, limit_bytes: int) -> AsyncIterator[bytes]:
    """The body, refused as soon as it is known to be past a limit."""
    too_large = HTTPException(413, f"the body is larger than {limit_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > limit_bytes:
        raise too_large
    size = 0
    async for chunk in request.stream():
        size += len(chunk)
        if size > limit_bytes:
            raise too_large
        yield chunk


async def read_object(request: Request) -> dict[str, Any]:
    content = b"".join([chunk async for chunk in chunks(request, MAX_JSON_BYTES)])
    try:
        document = parse_json_object(content, "The body")
    except DeclinedError as error:
        raise HTTPException(400, str(error)) from None
    if any(isinstance(value, dict | list) for value in document.values()):
        raise HTTPException(400, 'the body must be flat, as in {"halo": true}')
    return document


FlatObject = Annotated[dict[str, Any], Depends(read_object)]


def takes(schema: dict[str, Any], *media_types: str) -> dict[str, Any]:
    """The OpenAPI description of a body."""
    content = {name: {"schema": schema} for name in media_types or ["application/json"]}
    return {"requestBody": {"required": True, "content": content}}


def answers_schema(terms: Mapping[str, Term]) -> dict[str, Any]:
    """Only the canonical names are listed, though their usual spellings are taken too."""
    return {
        "type": "object",
        "description": "Null makes a value unknown. What is left out stays as it was.",
        "properties": {name: _term_schema(term) for name, term in terms.items()},
        "additionalProperties": False,
    }


def _term_schema(term: Term) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": ["boolean", "null"]}
    if term.kind is Kind.CHOICE:
        schema = {"enum": [*term.choices, None]}
    elif term.limits:
        kind = "integer" if term.whole else "number"
        schema = {"type": [kind, "null"], "minimum": term.limits[0], "maximum": term.limits[1]}
    spelt = {"type": "string", "description": 'As people type it, such as "Yes" or "91".'}
    as_digit = [{"enum": [0, 1]}] if term.kind is Kind.FLAG else []
    label = f"{term.label}, {term.unit}" if term.unit else term.label
    return {"description": label, "anyOf": [schema, *as_digit, spelt]}
