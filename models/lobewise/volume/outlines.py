"""The segments that a mask file holds, whatever its format."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lobewise.volume.grid import Grid, Mask


@dataclass(frozen=True)
class Segment:
    """`number` is a label value, or DICOM's segment or ROI number. `meaning` is its code's."""

    number: int | float
    name: str = ""
    meaning: str = ""
    layer: int = 0

    def __str__(self) -> str:
        return f"{self.number:g} {self.name[:64]!r}" if self.name else f"{self.number:g}"


@dataclass(frozen=True)
class Outlines:
    """`paint` gives some segments a value each, on `grid`. Where they overlap, the highest holds.

    In DICOM, segments are separate objects, such as a tumour and the body around it.
    """

    segments: tuple[Segment, ...]
    grid: Grid
    paint: Callable[[Mapping[Segment, int]], Mask]
    dicom: bool = False
    dimensions: int = 3
