"""What a user may choose about a fit."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

# Wraps a loop in a progress display: (items, description, total) -> the same items.
Track = Callable[[Iterable[Any], str, int], Iterable[Any]]


class Method(StrEnum):
    HUANG = "huang"
    SCHUSTER = "schuster"
    WU = "wu"


class ControlBy(StrEnum):
    MATCHING = "matching"
    STRATA = "strata"


@dataclass(frozen=True)
class TableOptions:
    """How a cohort's table is read. docs/fitting.md describes each option."""

    label: str
    positive: str | None = None
    negative: str | None = None
    class_names: tuple[str, str] | None = None
    patient: str | None = None
    site: str | None = None
    sheet: str | None = None
    ignore: tuple[str, ...] = ()
    signs: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    weights_dir: Path | None = None


@dataclass(frozen=True)
class FitOptions(TableOptions):
    """The options of `lobewise fit`."""

    cohort: str = "This site's cohort"
    notes: tuple[str, ...] = ()
    methods: tuple[Method, ...] = tuple(Method)
    control_by: ControlBy = ControlBy.MATCHING
    reference: bool = False
    bootstraps: int = 1000
    repeats: int = 5
    seed: int = 0


def silently(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
    return items


def reporting(progress: Callable[[str, int, int], None]) -> Track:
    """A `Track` that calls `progress(stage, done, total)`. What that raises stops the work."""

    def track(items: Iterable[Any], description: str, total: int) -> Iterator[Any]:
        progress(description, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            progress(description, done, total)

    return track
