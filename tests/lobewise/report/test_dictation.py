"""The findings in words, on chests whose truth is known."""

from datetime import date
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lobewise.diagnosis.revision import answer, revise
from lobewise.findings.change import compare
from lobewise.forms import wording
from lobewise.report.anatomy import Pleura
from lobewise.report.model import Study
from lobewise.report.signs import SIGNS, Kind
from lobewise.segmentation.result import Coverage
from tests.support.chests import DENSE, Chest
from tests.support.reports import chest_report, diagnosis_models

NO_PRIOR = "No prior study is available for comparison."


@cache
def report(kind: str, coverage=Coverage.WHOLE):
    chest = Chest()
    if kind == "wet":
        chest.fill((chest.x > 0) & (chest.y > 60)).fill((chest.x < 0) & (chest.y < -70), Pleura.AIR)
    else:
        chest.fill(chest.x > 1000)
    if kind in ("mild", "both"):
        chest.ball((85, 0, 60), 12)
    if kind == "both":
        chest.ball((-80, 30, 20), 10, DENSE)
    return chest_report(chest.segmentation(coverage))


def said(report, prior=None, **signs):
    if prior:
        dated = prior.model_copy(update={"study": Study(performed_on=date(2026, 3, 1))})
        report = compare(report, dated)
    return revise(report, {}, answer(report.reader, signs), diagnosis_models())


def test_a_clear_chest():
    assert report("clear").findings_text == (
        f"No ground-glass opacity or consolidation. No pleural effusion. {NO_PRIOR}"
    )


def test_pattern_distribution_lobes_extent_and_the_worst_lobe():
    assert report("both").findings_text == (
        "Bilateral ground-glass opacity and consolidation, mainly ground glass. The distribution "
        "is mainly peripheral. The right lower and left upper lobes are involved. The opacities "
        "take up 0.5% of the lungs (11 ml), for a severity score of 2 out of 25. The left upper "
        f"lobe is the most affected, at 1.4%. No pleural effusion. {NO_PRIOR}"
    )


def test_a_cut_scan_never_reads_as_clear_or_names_a_lobe_or_a_side():
    cut = "The scan covers only part of the lungs, and the rest is not assessed."
    assert report("clear", Coverage.PARTIAL).findings_text == (
        f"{cut} No ground-glass opacity or consolidation in the scanned part. No pleural effusion "
        f"in the scanned part. {NO_PRIOR}"
    )
    assert report("mild", Coverage.PARTIAL).findings_text.startswith(
        f"{cut} Ground-glass opacity in the scanned part. No consolidation in the scanned part. "
        "The opacities measure 7.2 ml as far as the scan reaches."
    )


@pytest.mark.parametrize(
    ("kind", "signs", "words", "not_words"),
    [
        ("mild", {}, "Left-sided ground-glass opacity. No consolidation.", "most affected"),
        ("clear", {"consolidation": None}, "there is consolidation is undetermined", "or consol"),
        ("clear", {"pleural_effusion": None}, "pleural effusion is undetermined", "No pleural"),
        ("clear", {"ground_glass": True}, "not outlined, so it is not measured", "0.0%"),
        ("mild", {"ground_glass": False}, "No ground-glass opacity or consolidation.", "lobe"),
        ("both", {"bilateral": False}, "Unilateral ground-glass", "lobes are involved"),
        ("both", {"right_lower_involved": False}, "Left-sided", "right lower"),
        ("mild", {"diffuse": True}, "All five lobes are involved.", "Left-sided"),
        ("mild", {"halo": True, "tree_in_bud": False}, "halo sign. No tree-in-bud", "suggested"),
        ("wet", {}, "Left pleural effusion of 137 ml. Possible pneumothorax on the right", "No pl"),
        ("wet", {"pleural_effusion": False, "pneumothorax": True}, "Pneumothorax on the", "137"),
        ("wet", {"bilateral_pleural_effusion": True}, "Bilateral pleural effusion.", "Left"),
    ],
)
def test_the_reader_has_the_last_word_and_unknown_is_not_absent(kind, signs, words, not_words):
    text = said(report(kind), **signs).findings_text
    assert words in text
    assert not_words not in text


@pytest.mark.parametrize(
    ("now", "then", "words"),
    [
        (
            "both",
            "mild",
            "Since the study of 2026-03-01, the extent has increased from 0.3% to 0.5%",
        ),
        ("mild", "both", "has decreased from 0.5% to 0.3%."),
        ("mild", "mild", "little changed since the study of 2026-03-01, when it was 0.3%."),
        ("mild", "clear", "The opacities are new since"),
        ("clear", "mild", "(0.3% of the lungs) have resolved."),
        ("clear", "wet", "either. Pleural fluid then measured 137 ml in all."),
    ],
)
def test_the_change(now, then, words):
    assert words in said(report(now), report(then)).findings_text


def test_a_cut_prior_gives_no_change():
    text = said(report("mild"), report("clear", Coverage.PARTIAL)).findings_text
    assert text.endswith("is possible, since one scan misses much of the lungs.")


def test_figures_that_a_reader_overruled_say_so():
    overruled = said(
        report("wet"), pleural_effusion=False, pneumothorax=False, pulmonary_embolism=0
    )
    assert wording.cautions(overruled) == [
        "The figures and outlines still count what a reader ruled out: pleural effusion."
    ]
    assert overruled.not_assessed.startswith("Nodules were not assessed")


ANSWERS = {
    name: st.sampled_from([None, *(term.choices or (True, False))])
    for name, term in SIGNS.items()
    if term.kind is not Kind.NUMBER
}


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from(["clear", "mild", "both", "wet"]),
    st.sampled_from([Coverage.WHOLE, Coverage.PARTIAL]),
    st.fixed_dictionaries({}, optional=ANSWERS),
)
def test_any_answers_give_sentences_that_never_deny_what_is_not_known(kind, coverage, signs):
    revised = said(report(kind, coverage), report("mild"), **signs)
    text = revised.findings_text
    assert (text[0].isupper(), text[-1]) == (True, ".")
    assert not any(slip in text for slip in ("None", "_", "  ", wording.MISSING))
    for name, denial in [("ground_glass", "No ground-glass"), ("pleural_effusion", "No pleural e")]:
        if coverage is Coverage.WHOLE:
            assert (denial in text) == (revised.signs[name].value is False)
