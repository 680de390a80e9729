"""`lobewise score` and `lobewise fit`, as processes."""

import json
import subprocess
import sys

import pytest

from tests.support.cohorts import simulate, write_csv

SIGNS = {
    "ground_glass": True,
    "ground_glass_predominant": True,
    "distribution": "peripheral",
    "fibrotic_band": False,
    "diffuse": False,
    "intralobular_reticulation": False,
    "bronchial_wall_thickening": False,
    "fever": None,
}


def lobewise(*arguments):
    command = [sys.executable, "-m", "lobewise_cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_score_prints_the_scores_object(tmp_path, encoding):
    (tmp_path / "case.json").write_text(json.dumps(SIGNS), encoding=encoding)
    scores = json.loads(lobewise("score", tmp_path / "case.json").stdout)
    assert list(scores) == [
        "combined",
        "signs_only",
        "radiomics_only",
        "texture_forest",
        "pcr_radiological",
        "pcr_clinical",
    ]
    assert scores["pcr_radiological"]["probability"] == pytest.approx(0.684, abs=5e-4)
    low, high = scores["pcr_clinical"]["range"]
    assert low < 0.689 < high
    assert scores["combined"]["probability"] is scores["combined"]["radscore"] is None
    assert scores["combined"]["reason"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"ground_glas": true}', "Did you mean ground_glass?"),
        ('{"halo": true, "halo": false}', "given twice"),
        ("[true]", "one JSON object"),
        ("{halo: true}", "not valid JSON"),
    ],
)
def test_score_declines_bad_input_with_its_cause(tmp_path, content, cause):
    (tmp_path / "case.json").write_text(content)
    result = lobewise("score", tmp_path / "case.json")
    assert (result.returncode, result.stdout) == (3, "")
    assert cause in result.stderr


def test_a_fitted_model_names_a_diagnosis_through_score(tmp_path):
    table = write_csv(simulate(features=5, texture=False), tmp_path / "cohort.csv")
    out, quick = tmp_path / "out", ["--method", "huang", "--bootstraps", 3, "--repeats", 1]
    fitted = lobewise(
        "fit", table, "--label", "Diagnosis", "--out", out, "--cohort", "Ward 4", *quick
    )
    assert fitted.returncode == 0, fitted.stderr
    assert "Huang: bootstraps" in fitted.stderr
    headline = json.loads((out / "validation.json").read_text())["signs_only"]["auc"]
    assert f"AUC {headline:.3f}" in fitted.stdout

    case = SIGNS | {"halo": True, "intralobular_reticulation": True}
    (tmp_path / "case.json").write_text(json.dumps(case))
    score = json.loads(lobewise("score", tmp_path / "case.json", "--models-dir", out).stdout)
    assert score["signs_only"]["verdict"] == "COVID-19"
    assert score["signs_only"]["cohort"] == "Ward 4 (89 COVID-19, 65 influenza)"
    assert score["signs_only"]["validation"]["auc"] == pytest.approx(headline, abs=1e-4)
