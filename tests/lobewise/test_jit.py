"""Kernels stay cached when neither the install folder nor the home folder can be written."""

import os
import subprocess
import sys

import pytest

CALLEE = """
from lobewise.jit import kernel

@kernel
def factor():
    return 2
"""
PROGRAM = """
from callee import factor
from lobewise.jit import kernel

@kernel(error_model="numpy")
def scale(x):
    return factor() * x

print(scale(21), sum(scale.stats.cache_hits.values()))
"""


@pytest.fixture
def run(tmp_path):
    # Files where the folders should be stop even root, whom permissions would not.
    for name in ("__pycache__", "home"):
        (tmp_path / name).touch()
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "callee.py").write_text(CALLEE)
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


def test_a_change_to_a_kernel_in_another_file_reaches_its_callers(run, tmp_path):
    assert run() == ["42", "0"]
    (tmp_path / "callee.py").write_text(CALLEE.replace("2", "3"))
    assert run() == ["63", "0"]
