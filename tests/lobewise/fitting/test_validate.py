"""Fitted models on other patients, and on hospitals that were left out."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import lobewise
from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.scoring import score
from lobewise.errors import DeclinedError
from lobewise.report.signs import confirm
from tests.support.cohorts import FLAGS, simulate

QUICK = {"label": "diagnosis", "bootstraps": 0, "repeats": 1, "progress": False}
MARKUP = "<b>South</b>"


def cohort(seed, prefix="P", **options):
    table = pd.DataFrame(simulate(seed=seed, features=10, texture=False, **options))
    return table.assign(patient=prefix + table.patient)


def validate(table, fitted, folder, **options):
    options = {"label": "diagnosis", "models": fitted, "progress": False} | options
    return lobewise.validate(table, folder / "checked", **options)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return lobewise.fit(cohort(0), tmp_path_factory.mktemp("fit"), methods="huang", **QUICK)


def test_each_patient_gets_the_services_probability_and_each_hospital_its_record(fitted, tmp_path):
    north, south = cohort(1, "N"), cohort(2, "S", effect=0)
    table = pd.concat([north.assign(Hospital="North"), south.assign(Hospital=MARKUP)])
    result = validate(table, fitted, tmp_path)

    predictions = pd.read_csv(result.out / "predictions.csv")
    row = north.iloc[0]
    answers = {name: row[name] == "yes" for name in FLAGS} | {"distribution": row.distribution}
    features = row.iloc[-10:].to_dict()
    scores = score(confirm({}, answers), {}, features, load_diagnosis_models(fitted.out))
    assert predictions.combined[0] == pytest.approx(scores.combined.probability, abs=1e-6)
    written = json.loads((result.out / "validation.json").read_text())["combined"]
    area = roc_auc_score(predictions.positive, predictions.combined)
    assert written["auc"] == result.records["combined"].auc == pytest.approx(area, abs=1e-4)
    sites = written["by_site"]["sites"]
    assert sites["North"]["auc"] > 0.85
    assert sites[MARKUP]["auc_interval"][0] < 0.5 < sites[MARKUP]["auc_interval"][1]
    assert written["by_site"]["worst"] == MARKUP
    page = (result.out / "report.html").read_text()
    assert MARKUP not in page
    assert "&lt;b&gt;South" in page
    assert "NP0000" not in page
    assert "huang_fixed/combined" in result.records
    assert len(repr(result)) < 1500


def test_no_model_is_scored_on_a_patient_it_was_fitted_on(fitted, tmp_path):
    with pytest.raises(DeclinedError, match="fitted on every one"):
        validate(cohort(0), fitted, tmp_path)
    result = validate(pd.concat([cohort(0)[:30], cohort(1, "N")]), fitted, tmp_path)
    assert result.records["combined"].patients == 154
    assert "fitted on them: 30" in " ".join(result.notes)
    # Numbered alike, but with other labels: other people.
    assert validate(cohort(1), fitted, tmp_path).records["combined"].patients == 154
    assert validate(cohort(0), fitted, tmp_path, other_patients=True).records["combined"].auc > 0.9


def test_a_model_whose_inputs_are_absent_is_named_and_the_others_go_on(fitted, tmp_path):
    result = validate(cohort(1, "N").iloc[:, :-10], fitted, tmp_path)
    assert set(result.records) == {"signs_only", "huang_fixed/signs_only"}
    assert "Signs and Radscore was not applied: the table lacks" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"positive": "influenza"}, "The models predict 'COVID-19'"), ({"models": "."}, "no folder")],
)
def test_a_slip_is_declined(fitted, tmp_path, options, cause):
    with pytest.raises(DeclinedError, match=cause):
        validate(cohort(1, "N"), fitted, tmp_path, **options)


def test_the_fits_own_report_is_never_replaced(fitted):
    with pytest.raises(DeclinedError, match="holds a fit"):
        lobewise.validate(cohort(1, "N"), fitted.out, label="diagnosis", models=fitted)


def test_a_users_own_sign_and_covariate_reach_the_model_and_the_other_cohort(tmp_path):
    def own(seed):
        table = cohort(seed, str(seed))
        ward = np.where(table.fever == "yes", "ICU", "General")
        vessels = table.halo.where(table.index % 9 > 0)
        return table[["patient", "diagnosis"]].assign(Vessels=vessels, Ward=ward)

    result = lobewise.fit(own(0), tmp_path / "fit", signs="Vessels", covariates="Ward", **QUICK)
    assert list(result.models["signs_only"].inputs) == ["Vessels"]
    assert set(result.models["pcr_clinical"].inputs) == {"Vessels", "Ward = ICU"}
    again = validate(own(0), result, tmp_path, other_patients=True).records["pcr_clinical"]
    assert again.auc == pytest.approx(result.validation["pcr_clinical"]["apparent_auc"])
    assert validate(own(1), result, tmp_path).records["pcr_clinical"].auc > 0.7


def test_a_model_that_learnt_the_scanner_falls_on_hospitals_left_out(tmp_path):
    """Hospitals differ in their share of positives and in one feature, and nothing else tells."""
    table, rng = (
        cohort(3, effect=0).drop(columns=[*FLAGS, "distribution"]),
        np.random.default_rng(0),
    )
    leaning = (table.diagnosis == "COVID-19") ^ (rng.random(len(table)) < 0.15)
    table["hospital"] = 2 * leaning + rng.integers(0, 2, len(table))
    table["original_glcm_Idm"] = 5 * leaning + rng.normal(size=len(table))
    stages = set()
    options = QUICK | {"progress": lambda stage, done, total: stages.add(stage)}
    result = lobewise.fit(table, tmp_path, site="hospital", methods="huang", **options)
    entry = result.validation["radiomics_only"]
    elsewhere = entry["leave_one_site_out"]
    assert entry["auc_interval"][0] > 0.7
    assert elsewhere["within_sites"]["auc_interval"][0] < 0.5
    assert sum(site["patients"] for site in elsewhere["sites"].values()) == len(table)
    worst = result.models["radiomics_only"].validation.worst
    assert worst.auc == pytest.approx(elsewhere["within_sites"]["auc"], abs=1e-4)
    assert "Leaving out one hospital" in (tmp_path / "report.html").read_text()
    assert "on hospitals left out" in repr(result)
    assert "Huang: hospitals" in stages


def test_a_cohort_that_is_too_small_is_refused_before_any_scan_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr("lobewise.fitting.scans.measure_scans", pytest.fail)
    for name in "ab":
        (tmp_path / f"{name}.nii").touch()
    (tmp_path / "two.csv").write_text("scan,diagnosis\n" + "a.nii,1\nb.nii,0\n" * 5)
    with pytest.raises(DeclinedError, match="Too few patients: 1 positive and 1 negative"):
        lobewise.fit(tmp_path / "two.csv", tmp_path / "out", **QUICK)
