import pytest

from lobewise.errors import DeclinedError
from lobewise.report.signs import (
    CLINICAL,
    SIGNS,
    VOCABULARY,
    Sign,
    SignSource,
    confirm,
    find_term,
    merge_answers,
    parse_answers,
)
from tests.support.environment import ROOT

MEASURED = {
    "ground_glass": Sign(value=True, source=SignSource.MEASURED),
    "predominant_pattern": Sign(value="ground_glass", source=SignSource.MEASURED),
    "distribution": Sign(value="peripheral", source=SignSource.MEASURED),
    "peripheral_predominant": Sign(value=True, source=SignSource.MEASURED),
    "halo": Sign(value=True, source=SignSource.SUGGESTED, evidence="A rim.", key_slice=40),
}


def test_every_name_and_label_finds_its_own_term():
    for term in VOCABULARY.values():
        assert find_term(term.name) is find_term(term.label) is term


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ({"Halo sign": "YES"}, {"halo": True}),
        ({"halo (0/1)": 0}, {"halo": False}),
        ({"groundGlass": None}, {"ground_glass": None}),
        ({"intralobular_interstitial_thickening": True}, {"intralobular_reticulation": True}),
        ({"distribution": " Mix "}, {"distribution": "mixed"}),
        ({"distribution": "none"}, {"distribution": "none"}),
        ({"CRP (mg/L)": "12.5"}, {"c_reactive_protein": 12.5}),
        ({"conclusion": 4.0}, {"conclusion": 4}),
    ],
)
def test_answers_are_read_as_people_type_them(typed, expected):
    assert parse_answers(typed) == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ({"hallo": True}, "Did you mean halo"),
        ({"CRP (mg/dL)": 1}, "not a known"),
        ({"halo": 2}, "true or false"),
        ({"halo": [True]}, "true or false"),
        ({"distribution": ["central"]}, "one of"),
        ({"oxygen_saturation": 0.95}, "from 20 to 100"),
        ({"age": True}, "a number"),
        ({"conclusion": 4.5}, "whole number"),
        ({"iit": True, "intralobular_reticulation": False}, "twice"),
    ],
)
def test_a_bad_answer_is_declined_with_its_cause(typed, cause):
    with pytest.raises(DeclinedError, match=cause):
        parse_answers(typed)


def test_a_sign_is_no_clinical_value():
    with pytest.raises(DeclinedError, match="halo is a sign"):
        parse_answers({"halo": True}, CLINICAL)


def test_what_nobody_has_seen_is_unknown_and_not_absent():
    signs = confirm(MEASURED, {})
    assert signs.keys() == SIGNS.keys()
    assert signs["tree_in_bud"] == Sign(value=None, source=SignSource.UNKNOWN)
    assert {name: signs[name] for name in MEASURED} == MEASURED


def test_a_readers_distribution_decides_peripheral_predominance():
    signs = confirm(MEASURED, {"distribution": "central", "peripheral_predominant": True})
    assert signs["peripheral_predominant"] == Sign(value=False, source=SignSource.CONFIRMED)


def test_a_measurement_that_a_reader_contradicts_becomes_unknown():
    signs = confirm(MEASURED, {"ground_glass": False, "peripheral_predominant": False})
    assert signs["predominant_pattern"] == signs["distribution"] == Sign()
    assert signs["ground_glass_predominant"].value is False


def test_evidence_stays_only_while_the_reader_agrees():
    assert confirm(MEASURED, {"halo": True})["halo"].evidence == "A rim."
    assert confirm(MEASURED, {"halo": False})["halo"].evidence is None
    assert confirm(MEASURED, {"halo": None})["halo"] == Sign()


def test_a_later_answer_overrules_an_earlier_one_that_implies_otherwise():
    earlier = {"distribution": "peripheral", "halo": True}
    merged = merge_answers(earlier, {"peripheral_predominant": False})
    assert merged == {"halo": True, "peripheral_predominant": False}


def test_the_manual_lists_the_whole_vocabulary():
    manual = (ROOT / "docs/fitting.md").read_text(encoding="utf-8")
    assert [name for name in VOCABULARY if f"`{name}`" not in manual] == []
