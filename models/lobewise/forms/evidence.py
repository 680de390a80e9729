"""What a report's forms need besides the report: kept so that any version can be drawn later."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from lobewise.volume.source import SourceSeries


class Picture(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    caption: str
    point_mm: tuple[float, float, float] | None  # on an axial picture; None for the coronal one
    jpeg: bytes


class SegReference(BaseModel):
    model_config = ConfigDict(frozen=True)

    series_instance_uid: str
    sop_instance_uid: str
    filled: tuple[int, ...] | None = None  # The segments that hold a voxel. Unknown in 0.1.0.


class Evidence(BaseModel):
    """`source` and `seg` are None for a NIfTI file."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    source: SourceSeries | None = None
    seg: SegReference | None = None
    pictures: tuple[Picture, ...] = ()
    # Whether a signed version of this result came earlier. It is set for each drawing.
    signed_before: bool = Field(default=False, exclude=True)
