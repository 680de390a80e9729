"""A CT volume."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lobewise.volume.grid import Grid

if TYPE_CHECKING:
    from lobewise.volume.source import SourceSeries


@dataclass(frozen=True, eq=False)
class Volume:
    """Hounsfield units on a grid: int16 as read, float32 once resampled."""

    hu: NDArray[np.int16] | NDArray[np.float32]
    grid: Grid
    warnings: tuple[str, ...] = ()
    source: "SourceSeries | None" = None  # None unless read from DICOM
