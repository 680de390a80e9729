"""`make test` on a machine without npm."""

import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize(("variables", "status"), [({}, 0), ({"CI": "true"}, 1)])
def test_a_missing_npm_skips_its_checks_except_in_ci(tmp_path, variables, status):
    command = [Path(__file__).parents[1] / "npm.sh", "ci"]
    environment = {"PATH": str(tmp_path)} | variables
    run = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (run.returncode, "npm is not installed" in run.stderr) == (status, True)
