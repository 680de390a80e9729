"""Which of a study's series to analyse: the one rule, for the command and the service.

Headers rank the series. They cannot tell a chest from an abdomen, so the pixels have the last word.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeVar

from lobewise.errors import DeclinedError
from lobewise.volume.header import InstanceHeader
from lobewise.volume.stack import Stack, build_stack

WHOLE_LUNG_MM = 240.0  # A shorter series seldom holds all of an adult's lungs.
BEST_THICKNESS_MM = (1.0, 1.5)  # as in Huang's cohort

T = TypeVar("T")


class Verdict(StrEnum):
    """What was found in the pixels of a series whose headers looked usable."""

    DECLINED = "declined"
    SLIVER_MISSING = "sliver_missing"
    PARTIAL = "partial"


_LESSER_LOSS_FIRST = (Verdict.SLIVER_MISSING, Verdict.PARTIAL)


@dataclass(frozen=True)
class RankedSeries:
    series_instance_uid: str
    usable: bool
    gap_free: bool
    reason: str


def rank_series(headers: Iterable[InstanceHeader]) -> list[RankedSeries]:
    """Every series of a study with the reason for its place: best first, unusable ones last."""
    by_series = defaultdict(list)
    for header in headers:
        by_series[header.series_instance_uid].append(header)
    stacks, unusable = {}, []
    for series_uid, members in sorted(by_series.items()):
        try:
            stacks[series_uid] = build_stack(members)
        except DeclinedError as error:
            unusable.append(RankedSeries(series_uid, False, False, str(error)))
    longest_mm = max((stack.length_mm for stack in stacks.values()), default=0.0)
    faults = {series_uid: _faults(stack, longest_mm) for series_uid, stack in stacks.items()}
    order = sorted(stacks, key=lambda series_uid: list(faults[series_uid].values()))
    usable = []
    for series_uid in order:
        stack, best = stacks[series_uid], faults[order[0]]
        worse = (name for name, size in faults[series_uid].items() if size > best[name])
        place = next(worse, "no better")
        place = "Ranked first" if series_uid == order[0] else f"Ranked lower ({place})"
        reason = f"{place}: {_describe(stack)}."
        usable.append(RankedSeries(series_uid, True, stack.gap_free, reason))
    return usable + unusable


def choose_series(ranked: Iterable[T], verdict_on: Callable[[T], Verdict | None]) -> T | None:
    """The first series with no verdict against it, or else the first of those least cut off.

    `ranked` is read no further than that takes, so it may segment each series as it goes.
    """
    best, least = None, len(_LESSER_LOSS_FIRST)
    for series in ranked:
        if (verdict := verdict_on(series)) is None:
            return series
        if verdict in _LESSER_LOSS_FIRST[:least]:
            best, least = series, _LESSER_LOSS_FIRST.index(verdict)
    return best


def _faults(stack: Stack, longest_mm: float) -> dict[str, float]:
    """What speaks against a stack, weightiest first."""
    thinnest, thickest = BEST_THICKNESS_MM
    thickness = max(stack.thickness_mm, stack.step_mm)
    first = stack.slices[0]
    off_thickness = max(math.log(thickness / thickest), math.log(thinnest / thickness), 0)
    return {
        "not axial": not stack.axial,
        "shorter": stack.length_mm < min(WHOLE_LUNG_MM, 0.9 * longest_mm),
        "slices missing": not stack.gap_free,
        "contrast": stack.contrast,
        "further from 1-1.5 mm": round(off_thickness, 2),
        "derived": "DERIVED" in first.frame.image_type,
        "smaller field of view": -min(round(_width_mm(stack), -1), 300),
        "later series": first.header.series_number or 0,
    }


def _width_mm(stack: Stack) -> float:
    return float(stack.grid.shape_zyx[2] * stack.grid.spacing_xyz_mm[0])


def _describe(stack: Stack) -> str:
    return (
        f"{'axial' if stack.axial else 'not axial'}, {len(stack.slices)} slices of "
        f"{stack.thickness_mm:.3g} mm over {stack.length_mm:.0f} mm, "
        f"{'with contrast' if stack.contrast else 'no contrast recorded'}"
    )
