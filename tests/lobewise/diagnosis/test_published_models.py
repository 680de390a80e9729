"""Schuster's two models, against the paper's own worked examples."""

import subprocess
import sys
from itertools import product
from math import prod

import pytest

from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.scoring import score, withhold
from lobewise.errors import DeclinedError
from lobewise.report.signs import Sign, SignSource, confirm

MODELS = load_diagnosis_models()
INPUTS = (
    "fever",
    "myalgia",
    "ground_glass",
    "fibrotic_band",
    "ground_glass_predominant",
    "peripheral_predominant",
    "diffuse",
    "intralobular_reticulation",
    "bronchial_wall_thickening",
)


def scores(answers, features=None, **options):
    return score(confirm({}, answers), answers, features, MODELS, **options)


def case(digits):
    return {name: digit == "1" for name, digit in zip(INPUTS, digits, strict=True) if digit != "?"}


@pytest.mark.parametrize(
    ("model", "digits", "percent"),
    [
        pytest.param("pcr_radiological", "??0100001", 4.8, id="Table 4 A"),
        pytest.param("pcr_radiological", "??1011000", 68.4, id="Table 4 B"),
        pytest.param("pcr_radiological", "??1111110", 97.9, id="Table 4 C"),
        pytest.param("pcr_clinical", "111111110", 99.6, id="Table 4 clinical A"),
        pytest.param("pcr_clinical", "101011000", 68.9, id="Table 4 clinical B"),
        pytest.param("pcr_clinical", "100100001", 3.9, id="Table 4 clinical C"),
        pytest.param("pcr_clinical", "101011000", 68.9, id="Figure 5a"),
        pytest.param("pcr_clinical", "101101000", 65, id="Figure 5b"),
        pytest.param("pcr_clinical", "101001010", 57.9, id="Figure 5c"),
    ],
)
def test_the_papers_examples(model, digits, percent):
    result = getattr(scores(case(digits)), model)
    assert round(100 * result.probability, None if isinstance(percent, int) else 1) == percent
    assert result.range == (result.probability, result.probability)
    assert sum(term.share for term in result.terms) == pytest.approx(1)
    assert (result.ask_next, result.verdict, result.validation.auc) == (None, None, None)


def test_unknown_inputs_give_the_range_and_the_frequency_weighted_mean():
    frequencies = (370 / 513, 118 / 513, 92 / 513)  # Fever, band and bronchi in Tables 2 and 3.
    outcomes = {
        present: scores(case("{}01{}1100{}".format(*present))).pcr_clinical.probability
        for present in product((0, 1), repeat=3)
    }
    expected = sum(
        probability * prod(f if on else 1 - f for on, f in zip(present, frequencies, strict=True))
        for present, probability in outcomes.items()
    )
    result = scores(case("?01?1100?")).pcr_clinical
    assert result.probability == pytest.approx(expected)
    assert result.range == pytest.approx((min(outcomes.values()), max(outcomes.values())))
    assert result.unknown == ("fever", "fibrotic_band", "bronchial_wall_thickening")


def test_an_estimate_from_no_input_says_that_it_is_not_about_the_patient():
    result = scores({"fever": True})
    assert "not about this patient" in result.pcr_radiological.notes[-1]
    assert "myalgia; ground glass" in result.pcr_clinical.notes[-1]
    assert result.signs_only.probability is None


@pytest.mark.parametrize(
    "answers",
    [{"distribution": "none"}, {"ground_glass": False, "consolidation": False, "halo": False}],
)
def test_signs_that_describe_clear_lungs_choose_no_pneumonia(answers):
    result = scores(answers)
    assert "No lesion" in result.signs_only.reason
    assert result.pcr_radiological.probability is not None


def test_the_question_asked_next_is_the_one_that_narrows_the_range_most():
    assert scores(case("??10110?0")).pcr_clinical.ask_next == "fever"


def test_a_suggested_sign_counts_as_unknown():
    signs = confirm({}, case("??1?11000"))
    suggested = signs | {"fibrotic_band": Sign(value=True, source=SignSource.SUGGESTED)}
    assert score(suggested, {}, None, MODELS) == score(signs, {}, None, MODELS)


def test_a_sites_prevalence_shifts_the_odds():
    paper = scores(case("??1011000")).pcr_radiological
    site = scores(case("??1011000"), prevalence=0.1).pcr_radiological
    odds = paper.probability / (1 - paper.probability) * (1 / 9) / (244 / 269)
    assert site.probability == pytest.approx(odds / (1 + odds))
    assert "48%" in paper.notes[0]
    assert site.prevalence == 0.1


@pytest.mark.parametrize("prevalence", [0, 1, 48, float("nan")])
def test_a_prevalence_is_a_fraction(prevalence):
    with pytest.raises(DeclinedError, match="between 0 and 1"):
        scores({}, prevalence=prevalence)


def test_a_child_gets_no_score():
    for _, result in scores(case("111111110") | {"age": 17.9}).items():
        assert result.probability is None
        assert "under 18" in result.reason


def test_clear_lungs_get_the_triage_scores_and_no_others():
    result = scores(case("000000000"), features={})
    assert [name for name, s in result.items() if s.probability is not None] == [
        "pcr_radiological",
        "pcr_clinical",
    ]


def test_a_withheld_score_still_names_its_cohort_and_classes():
    result = withhold(MODELS, "The lungs are cut off.").pcr_clinical
    assert (result.probability, result.reason) == (None, "The lungs are cut off.")
    assert "Schuster" in result.cohort
    assert result.classes.positive == "SARS-CoV-2 RT-PCR positive"


def test_scoring_imports_nothing_heavy():
    code = (
        "import sys; from lobewise.diagnosis import loading, scoring;"
        "scoring.score({}, {}, None, loading.load_diagnosis_models());"
        "print(*{'sklearn', 'pandas', 'statsmodels', 'scipy', 'numba', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
