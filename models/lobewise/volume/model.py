"""A CT volume."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lobewise.volume.grid import Grid


@dataclass(frozen=True, eq=False)
class Volume:
    """Hounsfield units on a grid: int16 as read, float32 once resampled."""

    hu: NDArray[np.int16] | NDArray[np.float32]
    grid: Grid
    warnings: tuple[str, ...] = ()
