import os

import pytest

from tests.reference.peer import PYTHON, Peer


@pytest.fixture(scope="session")
def pyradiomics():
    if not PYTHON.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run tests/reference/setup.sh")
    with Peer() as peer:
        yield peer
