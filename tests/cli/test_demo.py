import json
import os
import subprocess
import sys

import psutil

from tests.support.peers import http_receiver


def demo(*words, **settings) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "lobewise_cli", "demo", *map(str, words)]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


def test_the_demo_reports_on_a_labelled_phantom_and_keeps_to_itself(tmp_path):
    with http_receiver() as web:
        hook = {"kind": "webhook", "name": "real", "site": "*", "url": web.url, "secret": "s" * 16}
        done = demo("--out", tmp_path, LOBEWISE_DESTINATIONS=json.dumps([hook]))
    assert done.returncode == 0, done.stderr
    assert "SYNTHETIC PHANTOM" in done.stdout
    assert not web.requests
    (pdf,) = tmp_path.glob("*/report.pdf")
    assert str(pdf) in done.stdout
    assert json.loads(pdf.with_suffix(".json").read_text())["lungs"]["lesion_ml"] > 0
    environments = [each.info["environ"] or {} for each in psutil.process_iter(["environ"])]
    assert not [each for each in environments if str(tmp_path) in each.get("LOBEWISE_DATA_DIR", "")]


def test_a_folder_without_dicom_is_declined_before_anything_starts(tmp_path):
    (tmp_path / "notes.txt").write_text("Nothing to see.")
    done = demo(tmp_path, "--out", tmp_path / "out")
    assert (done.returncode, "DICOM" in done.stderr) == (3, True)
    assert not (tmp_path / "out").exists()
