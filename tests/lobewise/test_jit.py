"""Kernels stay cached when neither the install folder nor the home folder can be written."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
from lobewise.jit import kernel

@kernel(error_model="numpy")
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    # Files where the folders should be stop even root, whom permissions would not.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    command = [sys.executable, tmp_path / "program.py"]
    return lambda: subprocess.check_output(command, env=environment, text=True).split()


def test_a_read_only_install_compiles_once(run):
    assert run() == ["42", "0"]
    assert run() == ["42", "1"]


def test_a_cache_folder_that_others_can_write_is_not_used(run, tmp_path):
    shared = tmp_path / f"lobewise-kernels-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert run() == ["42", "0"]
    assert not any(shared.iterdir())
