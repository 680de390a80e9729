"""Timing, peak memory and Markdown tables for the benchmarks."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psutil

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("LOBEWISE_TEST_DATA", ROOT.parent / "shared" / "data"))


@dataclass
class Usage:
    seconds: float = 0.0
    peak_gb: float = 0.0


def sample_series(work: Path) -> Path:
    """The real COVID-19 series or, without the data, a phantom written under `work`."""
    if (series := DATA / "dicom" / "covid-chest").is_dir():
        return series
    from lobewise.phantom.chest import make_phantom
    from lobewise.phantom.series import write_series

    write_series(make_phantom(spacing_xyz_mm=(0.7, 0.7, 1.25)).volume, work / "phantom")
    return work / "phantom"


def timed(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The median wall-clock seconds of some calls, after one that is not counted."""
    if warm_up:
        work()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


@contextmanager
def watched(pid: int | None = None, interval_s: float = 0.01) -> Iterator[Usage]:
    """Time a block, and sample the resident memory of a process (this one) with its children."""
    process, usage, done = psutil.Process(pid), Usage(), threading.Event()

    def sample() -> None:
        while True:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                resident = sum(member.memory_info().rss for member in family)
                usage.peak_gb = max(usage.peak_gb, resident / 1e9)
            if done.wait(interval_s):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    start = time.perf_counter()
    try:
        yield usage
    finally:
        usage.seconds = time.perf_counter() - start
        done.set()
        sampler.join()


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Floats keep three significant digits."""
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(_cell, row)) + " |", flush=True)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
