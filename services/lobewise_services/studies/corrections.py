"""What a reader asks of the masks, other than an upload, as it waits for a worker."""

from typing import Literal

from pydantic import BaseModel

from lobewise.findings.edits import Edit

SUFFIX = ".json"


class Restoration(BaseModel):
    """`networks` are those that drew the version's masks."""

    version: int
    analysis: str
    corrected: bool
    networks: dict[str, str]


class Correction(BaseModel):
    format_version: Literal[1] = 1
    edits: list[Edit] = []
    restore: Restoration | None = None
