import json
import subprocess
import sys

from typer.testing import CliRunner

from lobewise.errors import DeclinedError
from lobewise.phantom.series import write_series
from lobewise_cli.main import app
from tests.support import dicom


def test_a_series_gives_a_summary_and_every_file(tmp_path):
    write_series(dicom.phantom().volume, tmp_path / "in")
    out = tmp_path / "new" / "out"
    arguments = ["analyze", str(tmp_path / "in"), "--out", str(out), "--prevalence", "0.1"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    report = json.loads((out / "report.json").read_text())
    assert f"{report['lungs']['volume_ml']:,.0f}" in result.output
    assert result.output.count("not a medical device") == 1
    (line,) = [line for line in result.output.splitlines() if "AUC" in line]
    trial = report["scores"]["combined"]["trial"]
    assert line.startswith("Signs and Radscore, on trial and not for clinical use: ")
    assert f"AUC {trial['worst_validation']['auc']:.2f}" in line
    assert report["findings_text"] in (out / "report.txt").read_text()
    assert report["scores"]["pcr_clinical"]["prevalence"] == 0.1
    assert len(list(out.iterdir())) == 9


def test_a_declined_input_exits_3_and_writes_nothing(tmp_path):
    dicom.save([dicom.scout()], tmp_path)
    command = [sys.executable, "-m", "lobewise_cli", "analyze", tmp_path, "--out", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "")
    assert "localizer" in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_output_that_cannot_be_a_folder_is_declined(tmp_path):
    (tmp_path / "file").touch()
    result = CliRunner().invoke(
        app, ["analyze", str(tmp_path), "--out", str(tmp_path / "file/out")]
    )
    assert isinstance(result.exception, DeclinedError)
    assert "cannot be written" in str(result.exception)


def test_a_mask_that_was_corrected_in_place_is_not_overwritten(tmp_path):
    (mask := tmp_path / "lesions.nii.gz").write_bytes(b"a reader's work")
    arguments = ["analyze", "ct.nii.gz", "--out", str(tmp_path), "--lesions", str(mask)]
    assert "would overwrite" in str(CliRunner().invoke(app, arguments).exception)
