"""Read JSON that a user saved or typed."""

import json
from pathlib import Path
from typing import Any

from lobewise.errors import DeclinedError


def read_json_object(path: Path, limit_mb: int) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(limit_mb * 2**20 + 1)
    except OSError as error:
        raise DeclinedError(f"{path.name} cannot be read: {error.strerror}.") from error
    if len(content) > limit_mb * 2**20:
        raise DeclinedError(f"{path.name} is larger than the limit of {limit_mb} MB.")
    return parse_json_object(content, path.name)


def parse_json_object(content: bytes, name: str) -> dict[str, Any]:
    """`name` says in a refusal what the content is."""
    try:
        document = json.loads(content, object_pairs_hook=_without_conflicts)
    except RecursionError as error:
        raise DeclinedError(f"{name} is nested too deeply.") from error
    except ValueError as error:
        raise DeclinedError(f"{name} is not valid JSON: {error}.") from error
    if not isinstance(document, dict):
        raise DeclinedError(f"{name} must hold one JSON object, in braces.")
    return document


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for key, value in pairs:
        if document.setdefault(key, value) is not value and document[key] != value:
            raise ValueError(f"{key[:60]!r} is given twice, with different values")
    return document
