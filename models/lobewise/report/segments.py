"""The segments: their numbers, names and colours in every form of the report."""

from dataclasses import dataclass

from lobewise.report.anatomy import Lesion, Lobe, Pleura

Rgb = tuple[int, int, int]


@dataclass(frozen=True)
class Segment:
    number: int
    label: str
    rgb: Rgb
    part: Lobe | Lesion | Pleura

    @property
    def key(self) -> str:
        """Its name in the report."""
        return self.part.name.lower()


# The colours are those of the browser viewer.
LOBE_SEGMENTS = (
    Segment(1, "Left upper lobe", (94, 177, 255), Lobe.LEFT_UPPER),
    Segment(2, "Left lower lobe", (178, 141, 255), Lobe.LEFT_LOWER),
    Segment(3, "Right upper lobe", (82, 211, 154), Lobe.RIGHT_UPPER),
    Segment(4, "Right middle lobe", (79, 224, 238), Lobe.RIGHT_MIDDLE),
    Segment(5, "Right lower lobe", (240, 143, 208), Lobe.RIGHT_LOWER),
)
LESION_SEGMENTS = (
    Segment(6, "Ground glass", (255, 214, 64), Lesion.GROUND_GLASS),
    Segment(7, "Consolidation", (255, 92, 71), Lesion.CONSOLIDATION),
)
FLUID_SEGMENT = Segment(8, "Pleural fluid", (48, 96, 255), Pleura.FLUID)
LOBES_AS_READ = LOBE_SEGMENTS[2:] + LOBE_SEGMENTS[:2]  # The right lung comes first.


def segments(with_pleura: bool) -> tuple[Segment, ...]:
    """Fluid that was not looked for has no segment, since an empty one would deny it."""
    return LOBE_SEGMENTS + LESION_SEGMENTS + (FLUID_SEGMENT,) * with_pleura
