"""What the machine offers the tests: real data, programs, ports and time."""

import os
import shutil
import socket
import time
from collections.abc import Callable
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("LOBEWISE_TEST_DATA", ROOT.parent / "shared" / "data"))
# Debian keeps Orthanc and PostgreSQL's servers off an ordinary user's PATH.
SEARCH_PATH = os.pathsep.join(
    [
        os.defpath,
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib").glob("postgresql/*/bin")),
    ]
)

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data is not here")


def program(name: str) -> str:
    """The path of a program. A missing one skips the test, but fails it in CI.

    System folders come first, because pynetdicom installs its own `storescu` and `echoscu`.
    """
    path = shutil.which(name, path=SEARCH_PATH)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition: Callable, timeout_s: float = 60):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.02)
    return value
