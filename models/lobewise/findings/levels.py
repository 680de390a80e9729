"""Choose axial levels by how much they show."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def areas(mask: Iterable[NDArray[np.generic]]) -> NDArray[np.intp]:
    """The marked pixels of each slice."""
    return np.array([np.count_nonzero(plane) for plane in mask], np.intp)


def largest_levels(sizes: NDArray[np.intp], count: int, apart: int, least: float) -> list[int]:
    """Up to `count` levels whose size reaches `least`, largest first, `apart` from each other."""
    chosen: list[int] = []
    for level in np.argsort(-sizes, kind="stable").tolist():
        if len(chosen) == count or sizes[level] < least:
            break
        if all(abs(level - other) >= apart for other in chosen):
            chosen.append(level)
    return chosen
