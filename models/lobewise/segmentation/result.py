"""What segmentation hands to the rest of the pipeline."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from lobewise.volume.grid import Mask
from lobewise.volume.model import Volume


class Coverage(StrEnum):
    """How much of the lungs the scan holds."""

    WHOLE = "whole"
    SLIVER_MISSING = "sliver_missing"  # a warning
    PARTIAL = "partial"  # scores and whole-lung percentages are withheld


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The chest on an upright 1 mm grid, unsmoothed, with its masks. Lesions lie within lobes.

    `pleura` holds the fluid and the free air, outside the lobes, or is None if they were not looked
    for. `pleura_left` comes with it, and is True where those voxels lie in the left cavity.
    """

    image: Volume
    lobes: Mask
    lesions: Mask
    coverage: Coverage
    warnings: tuple[str, ...] = ()
    pleura: Mask | None = None
    pleura_left: NDArray[np.bool_] | None = None

    def __post_init__(self) -> None:
        if (self.pleura is None) != (self.pleura_left is None):
            raise TypeError("pleura and pleura_left come together")
