"""No probability reaches a clinician until its model has grounds."""

import shutil
from pathlib import Path

import pytest

from lobewise import diagnosis
from lobewise.analysis import load_models, measure
from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.revision import answer, revise, supersede, up_to_date
from lobewise.diagnosis.trial import clinical_scores
from lobewise.forms.text import render_text
from lobewise.report.model import Report
from tests.support.chests import Chest

# Schuster's Table 4, clinical-radiological example B.
SIGNS = {
    "ground_glass": True,
    "predominant_pattern": "ground_glass",
    "distribution": "peripheral",
    **dict.fromkeys(("diffuse", "fibrotic_band", "intralobular_reticulation"), False),
    "bronchial_wall_thickening": False,
}
CLINICAL = {"fever": True, "myalgia": False}


@pytest.fixture(scope="module")
def analysis():
    segmentation = Chest().ball((85, 0, 60), 12).add_noise(20).segmentation()
    return measure(segmentation.image, segmentation, load_models())


def sent(analysis, signs=None, clinical=None, folder=None, prevalence=None):
    reader = answer(analysis.report.reader, signs, clinical)
    models = load_diagnosis_models(folder)
    return dict(
        clinical_scores(revise(analysis.report, analysis.features, reader, models, prevalence))
    )


def test_every_shipped_model_runs_and_is_on_trial(analysis):
    scores = analysis.report.scores
    for _, score in scores.items():
        assert (score.probability, score.range, score.verdict) == (None, None, None)
        assert score.reason.startswith("On trial")
        assert 0 < score.trial.probability < 1
    assert scores.combined.radscore is not None
    assert scores.combined.trial.worst_validation.auc < scores.combined.validation.auc
    assert clinical_scores(analysis.report, with_reasons=True) == []
    assert "SCORES" not in render_text(analysis.report)


@pytest.mark.parametrize("left_out", sorted([*SIGNS.keys() - {"ground_glass"}, *CLINICAL]))
def test_one_input_that_is_not_confirmed_keeps_a_published_model_on_trial(analysis, left_out):
    signs, clinical = (
        {k: v for k, v in each.items() if k != left_out} for each in (SIGNS, CLINICAL)
    )
    assert list(sent(analysis, signs, clinical)) == ["pcr_radiological"] * (left_out in CLINICAL)


@pytest.mark.parametrize(("prevalence", "probability"), [(None, 0.689), (0.05, 0.114)])
def test_confirmed_inputs_give_one_ratio_at_any_prevalence(analysis, prevalence, probability):
    scores = sent(analysis, SIGNS, CLINICAL, prevalence=prevalence)
    assert list(scores) == ["pcr_radiological", "pcr_clinical"]
    score = scores["pcr_clinical"]
    assert score.trial is score.reason is None
    assert score.probability == pytest.approx(probability, abs=1e-3)
    assert score.likelihood_ratio == pytest.approx(0.689 / 0.311 / (244 / 269), abs=0.01)


def test_a_file_that_a_site_installs_is_not_on_trial(analysis, tmp_path):
    shipped = Path(diagnosis.__file__).parent
    shutil.copy(shipped / "reference" / "combined.json", tmp_path)
    shutil.copy(shipped / "published" / "pcr_clinical.json", tmp_path)
    assert list(sent(analysis, folder=tmp_path)) == ["combined", "pcr_clinical"]


def test_a_report_of_the_first_release_is_shown_and_signed_under_the_same_rule():
    stored = Report.model_validate_json(
        Path(__file__).with_name("report-schema-1.json").read_text()
    )
    shipped = {"combined": "df8dfb431e0c", "pcr_clinical": "1b173568c613"}
    own = dict.fromkeys(stored.provenance.diagnosis_models, "a-site's-own")
    provenance = stored.provenance.model_copy(update={"diagnosis_models": own | shipped})
    stored = stored.model_copy(update={"provenance": provenance})
    given = {name for name, score in stored.scores.items() if score.probability is not None}
    assert given > shipped.keys()
    assert dict(clinical_scores(stored)).keys() == given - shipped.keys()
    for report in (up_to_date(stored), supersede(stored, stored, "signed")):
        trial = report.scores.combined.trial
        assert (trial.probability, trial.worst_validation.auc) == (
            stored.scores.combined.probability,
            0.53,
        )
        assert "Pleural effusion was not assessed." in report.findings_text
