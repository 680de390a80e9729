"""What a volume remembers of the DICOM series it came from."""

from typing import Literal, Self

from lobewise.volume.header import PatientStudy, Record, Vector
from lobewise.volume.stack import Stack


class SourceSlice(Record):
    sop_class_uid: str
    sop_instance_uid: str
    instance_number: int | None
    frame_number: int | None  # from 1, in a multi-frame instance
    position_mm: Vector
    z: int  # the nearest slice of the volume


class SourceSeries(Record):
    """Enough to write results into the series' study, with no file read again."""

    format_version: Literal[1] = 1
    identity: PatientStudy
    series_instance_uid: str
    frame_of_reference_uid: str
    series_number: int | None
    series_description: str
    institution: str = ""
    kernel: str
    contrast: bool
    slice_thickness_mm: float
    rows: int
    columns: int
    orientation: Vector
    pixel_spacing_mm: Vector
    lossy: bool
    slices: tuple[SourceSlice, ...]

    @classmethod
    def from_stack(cls, stack: Stack) -> Self:
        first = stack.slices[0]
        slices = (
            SourceSlice(
                sop_class_uid=s.header.sop_class_uid,
                sop_instance_uid=s.header.sop_instance_uid,
                instance_number=s.header.instance_number,
                frame_number=s.frame_index + 1 if len(s.header.frames) > 1 else None,
                position_mm=s.plane.position_mm,
                z=round(z),
            )
            for s, z in zip(stack.slices, stack.z, strict=True)
        )
        return cls(
            identity=first.header.identity,
            series_instance_uid=first.header.series_instance_uid,
            frame_of_reference_uid=first.header.frame_of_reference_uid,
            series_number=first.header.series_number,
            series_description=first.header.series_description,
            institution=first.header.institution,
            kernel=first.frame.kernel,
            contrast=stack.contrast,
            slice_thickness_mm=stack.thickness_mm,
            rows=stack.grid.shape_zyx[1],
            columns=stack.grid.shape_zyx[2],
            orientation=first.plane.orientation,
            pixel_spacing_mm=first.plane.pixel_spacing_mm,
            lossy=any(s.header.pixels and s.header.pixels.lossy for s in stack.slices),
            slices=tuple(slices),
        )
