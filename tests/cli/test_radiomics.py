import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from lobewise.radiomics import extract
from lobewise.radiomics.names import FEATURE_NAMES
from lobewise_cli.main import app
from tests.reference.cases import as_image, blob, tissue


@pytest.fixture
def run(tmp_path):
    mask = blob()
    mask[0, 0, 0] = mask[0, 4, 4] = 2
    sitk.WriteImage(as_image(tissue()), tmp_path / "image.nii.gz")
    sitk.WriteImage(as_image(mask), tmp_path / "mask.nii.gz")
    command = [sys.executable, "-m", "lobewise_cli", "radiomics", "image.nii.gz", "mask.nii.gz"]
    return lambda *options: subprocess.run(
        [*command, *options], cwd=tmp_path, capture_output=True, text=True
    )


def test_json_holds_every_feature_exactly(run, tmp_path):
    assert run("--out", "new/features.json").returncode == 0
    written = json.loads((tmp_path / "new" / "features.json").read_text())
    assert tuple(written) == FEATURE_NAMES
    assert written == extract(tmp_path / "image.nii.gz", tmp_path / "mask.nii.gz")


def test_csv_follows_the_label_and_the_parameters(run, tmp_path):
    (tmp_path / "p.yaml").write_text("featureClass: {firstorder: [Mean], glcm: [Contrast]}")
    assert run("--out", "features.CSV", "--label", "2", "--params", "p.yaml").returncode == 0
    mean = np.mean([tissue()[0, 0, 0], tissue()[0, 4, 4]])
    rows = list(csv.DictReader((tmp_path / "features.CSV").read_text().splitlines()))
    assert rows == [{"original_firstorder_Mean": str(mean), "original_glcm_Contrast": ""}]


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--out", "f.json", "--label", "7"], 3, "label 7"),
        (["--out", "f.json", "--params", "absent.yaml"], 3, "absent.yaml"),
        (["--out", "image.nii.gz/f.json"], 3, "cannot be written"),
        (["--out", "f.txt"], 2, ".csv"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(run, tmp_path, options, status, cause):
    result = run(*options)
    assert result.returncode == status
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.glob("f.*"))


def in_process(*arguments):
    return CliRunner().invoke(app, ["radiomics", *map(str, arguments)], catch_exceptions=False)


def test_pyradiomics_batch_table_gets_its_features_and_goes_on_past_a_bad_row(run, tmp_path):
    (table := tmp_path / "cases.csv").write_text(
        "ID,Image,Mask,Label\n=a,image.nii.gz,mask.nii.gz,2\nb,lost.nrrd,mask.nii.gz,\n"
        f"c,{tmp_path / 'image.nii.gz'},mask.nii.gz,\n"
    )
    result = in_process(table, "--out", tmp_path / "f.csv", "--label", 1)
    assert (result.exit_code, "lost.nrrd" in result.stderr) == (0, True)
    rows = list(csv.DictReader((tmp_path / "f.csv").read_text().splitlines()))
    volumes = [(row["ID"], row["original_shape_VoxelVolume"]) for row in rows]
    assert volumes == [("'=a", "2.0"), ("b", ""), ("c", f"{blob().sum()}.0")]
    assert tuple(rows[0])[5:] == FEATURE_NAMES


def test_every_label_and_maps(run, tmp_path):
    given = tmp_path / "image.nii.gz", tmp_path / "mask.nii.gz", "--params", tmp_path / "p.yaml"
    given[-1].write_text("featureClass: {firstorder: [Maximum]}\nvoxelSetting: {initValue: .nan}")
    in_process(*given, "--each-label", "--out", tmp_path / "f.json")
    assert [row["label"] for row in json.loads((tmp_path / "f.json").read_text())] == [1, 2]
    in_process(*given, "--mode", "voxel", "--label", 1, "--out", tmp_path / "maps")
    found = sitk.ReadImage(tmp_path / "maps" / "original_firstorder_Maximum.nrrd")
    values = sitk.GetArrayFromImage(found)
    assert np.isfinite(values).sum() == blob().sum()
    assert np.nanmax(values) == tissue()[blob() > 0].max()
