"""What segmentation hands to the rest of the pipeline."""

from dataclasses import dataclass
from enum import StrEnum

from lobewise.volume.grid import Mask
from lobewise.volume.model import Volume


class Coverage(StrEnum):
    """How much of the lungs the scan holds."""

    WHOLE = "whole"
    SLIVER_MISSING = "sliver_missing"  # a warning
    PARTIAL = "partial"  # scores and whole-lung percentages are withheld


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The chest on an upright 1 mm grid, unsmoothed, with its masks. Lesions lie within lobes."""

    image: Volume
    lobes: Mask
    lesions: Mask
    coverage: Coverage
    warnings: tuple[str, ...] = ()
