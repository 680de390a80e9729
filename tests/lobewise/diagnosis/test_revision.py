import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest

from lobewise.analysis import load_models, measure
from lobewise.diagnosis.revision import answer, revise, supersede, verify
from lobewise.errors import DeclinedError
from lobewise.findings.change import compare
from lobewise.report.model import Patient, ReaderInput, Report, Study
from lobewise.report.signs import Sign
from lobewise.segmentation.result import Coverage
from tests.support.chests import Chest


@pytest.fixture(scope="module")
def models():
    return load_models()


def analyse(models, radius_mm, coverage=Coverage.WHOLE):
    segmentation = Chest().ball((85, 0, 60), radius_mm).add_noise(20).segmentation(coverage)
    return measure(segmentation.image, segmentation, models)


@pytest.fixture(scope="module")
def analysis(models):
    return analyse(models, 12)


@pytest.fixture
def say(analysis, models):
    def say(report=analysis.report, **answers):
        return revise(report, analysis.features, answer(report.reader, **answers), models.diagnosis)

    return say


def test_saying_nothing_changes_nothing(analysis, say):
    assert say() == analysis.report


def test_answers_add_up_to_a_published_case(say):
    # Schuster's Table 4, clinical-radiological example B.
    absent = ["fibrotic_band", "intralobular_reticulation", "bronchial_wall_thickening"]
    report = say(signs=dict.fromkeys(absent, False))
    report = say(report, clinical={"fever": True, "myalgia": False})
    score = report.scores.pcr_clinical
    assert score.trial.probability == pytest.approx(0.689, abs=5e-4)
    assert score.trial.range[0] == score.trial.range[1]
    assert report.signs["fibrotic_band"].source == "confirmed"


def test_the_reader_overrules_a_measurement_which_is_kept(say):
    report = say(signs={"distribution": "central"})
    assert report.signs["peripheral_predominant"].value is False
    assert report.automatic_signs["distribution"].value == "peripheral"
    assert say(report, signs={"distribution": None}).signs["distribution"].source == "unknown"


def test_the_conclusion_comes_in_either_body_and_stays():
    reader = answer(ReaderInput(), signs={"conclusion": 4})
    assert answer(reader, clinical={"cough": True}).conclusion == 4
    assert answer(reader, clinical={"conclusion": None}) == ReaderInput()


@pytest.mark.parametrize(
    "answers",
    [{"signs": {"fever": True}}, {"clinical": {"halo": True}}, {"signs": {"conclusion": 6}}],
)
def test_an_answer_out_of_place_is_declined(answers):
    with pytest.raises(DeclinedError):
        answer(ReaderInput(), **answers)


def test_a_child_stays_unscored_until_a_reader_corrects_the_age(analysis, say):
    child = analysis.report.model_copy(update={"patient": Patient(age_years=9)})
    for answers in ({"fever": True}, {"age": None}):
        assert all(s.estimate is None for _, s in say(child, clinical=answers).scores.items())
    assert say(child, clinical={"age": 49}).scores.pcr_clinical.estimate is not None


def test_answers_do_not_unlock_the_scores_of_cut_lungs(models, say):
    partial = analyse(models, 12, Coverage.PARTIAL).report
    scores = say(partial, signs={"ground_glass": True}).scores
    assert all(score.estimate is None for _, score in scores.items())


def test_versions_name_their_predecessors_and_drop_the_signature(analysis, say):
    first = analysis.report
    second = verify(supersede(first, first, "signed"), "Reader")
    third = supersede(say(second, clinical={"symptom_days": 3}), second, "clinical values")
    assert (second.status, second.verification.name) == ("verified", "Reader")
    assert (third.version, third.status, third.verification) == (3, "preliminary", None)
    assert third.predecessor.created_at == (first.created_at, second.created_at)
    assert Report.model_validate_json(third.model_dump_json()) == third


def test_change_is_this_study_minus_the_previous(analysis, models):
    def on(report, day):
        return report.model_copy(update={"study": Study(performed_on=date(2021, 3, day))})

    now, before = on(analysis.report, 9), on(analyse(models, 8).report, 2)
    change = compare(now, before).change
    assert (change.days, change.caveats, change.lungs.severity_score) == (7, (), 0)
    assert change.lobes["left_upper"].lesion_ml == pytest.approx(7.2 - 2.1, abs=0.1)
    assert change.lobes["right_lower"].lesion_ml == 0

    enhanced = before.model_copy(
        update={"series": before.series.model_copy(update={"contrast": True})}
    )
    assert "contrast" in compare(now, enhanced).change.caveats[0]


def test_lungs_that_were_cut_off_never_read_as_change(analysis, models):
    change = compare(analysis.report, analyse(models, 6, Coverage.PARTIAL).report).change
    assert set(change.lungs.model_dump().values()) == {None}
    assert "cannot be compared" in change.caveats[0]


def test_revising_needs_neither_torch_nor_numba():
    code = (
        "import sys, lobewise.diagnosis.revision, lobewise.findings.change,"
        " lobewise.findings.lesions, lobewise.profiles.table;"
        "sys.exit(bool({'torch', 'numba'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_report_stored_by_the_first_release_can_still_be_revised(analysis, models):
    stored = Report.model_validate_json(
        Path(__file__).with_name("report-schema-1.json").read_bytes()
    )
    report = revise(stored, analysis.features, stored.reader, models.diagnosis)
    assert (report.version, report.reader.conclusion) == (2, 4)
    assert report.signs == stored.signs | {"pneumothorax": Sign(), "subpleural_line": Sign()}
    assert report.scores.pcr_clinical.estimate == stored.scores.pcr_clinical.probability
