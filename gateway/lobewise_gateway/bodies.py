"""Request bodies. Routes read them through these, so only after the caller has been let in."""

import json
from collections.abc import AsyncIterator, Mapping
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from lobewise.signs import Kind, Term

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
        pairs = json.loads(content, object_pairs_hook=tuple)
    except RecursionError:
        raise HTTPException(400, "the body is nested too deeply") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(pairs, tuple) or any(isinstance(value, tuple | list) for _, value in pairs):
        raise HTTPException(400, 'the body must be one flat object, as in {"halo": true}')
    if len({name for name, _ in pairs}) < len(set(pairs)):
        raise HTTPException(400, "a name is given twice, with different values")
    return dict(pairs)


FlatObject = Annotated[dict[str, Any], Depends(read_object)]


def takes(schema: dict[str, Any], *media_types: str) -> dict[str, Any]:
    """The OpenAPI description of a body."""
    content = {name: {"schema": schema} for name in media_types or ["application/json"]}
    return {"requestBody": {"required": True, "content": content}}


def answers_schema(terms: Mapping[str, Term]) -> dict[str, Any]:
    """Only the canonical names and values are listed, though other usual spellings are taken."""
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
    return schema | {"description": f"{term.label}, {term.unit}" if term.unit else term.label}
