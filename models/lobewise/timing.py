"""Seconds by stage, for a report's provenance."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter


@contextmanager
def timed(timings_s: dict[str, float], stage: str) -> Iterator[None]:
    """Add the block's duration to a stage."""
    start = perf_counter()
    try:
        yield
    finally:
        timings_s[stage] = round(timings_s.get(stage, 0) + perf_counter() - start, 3)
