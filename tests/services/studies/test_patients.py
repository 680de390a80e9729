"""One rule for who is the same patient, in comparisons and in the export."""

from io import StringIO
from itertools import product

import pytest

from lobewise.volume.header import PatientStudy
from lobewise_services.errors import NotFoundError, StaleVersionError
from lobewise_services.intake.transfer import Sender
from lobewise_services.review import reading
from lobewise_services.review.cohort import export_cohort
from lobewise_services.studies.details import Likeness, doubts, likeness
from lobewise_services.studies.requests import record_outcome, retry
from lobewise_services.studies.revisions import decide_prior
from tests.support.reports import diagnosis_models
from tests.support.stores import (
    age,
    finish_job,
    new_series,
    report_of,
    reported,
    set_signs,
    sign_report,
    start_job,
)

SAME, LIKELY, OTHER = Likeness
FIELDS = ("patient_id", "patient_name", "patient_birth_date", "patient_sex", "issuer_of_patient_id")


def person(text: str) -> PatientStudy:
    return PatientStudy(**dict(zip(FIELDS, text.split("|"), strict=False)))


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("7|García^Ana|19500101|F", "7|GARCIA^ANA^MARIA|19500101||HOSPITAL", SAME),
        ("ANON17|Anonymous|19500101", "ANON17||19500101", SAME),
        ("7|Ash^Ann|19500101", "7|Ash^Ann|", LIKELY),
        ("7|Ash^Ann|19000101", "7|Ash^Ann|19000101", LIKELY),
        ("7|Ash^Ann|19500101|F", "7|Birch^Ann|19500101|F", LIKELY),
        ("7|Ash^Ann|19500101", "8|Ash^Ann|19500101", LIKELY),
        ("7|Ash^Ann|19500101||A", "7|Ash^Ann|19500101||B", LIKELY),
        ("7|Ash^Ann|19500101|F", "7|Birch^Bob|19500101|M", OTHER),
        ("7|Ash^Ann|", "7|Birch^Bob|", OTHER),
        ("ANON|Ash^Ann|19000101|F", "ANON|Birch^Bob|19000101|M", OTHER),
        *(
            (f"{x}|Anonymous|19500101", f"{x}|Anonymous|19500101", OTHER)
            for x in ("", "0", "000-000", "anon", "Unknown", "N/A", "99999", "XXXX")
        ),
    ],
)
def test_the_rule(one, other, expected):
    assert likeness(person(one), person(other)) is expected


def test_the_rule_is_symmetric_and_every_offer_has_a_reason():
    values = [("7", "8", "0"), ("A^B", "C^D", ""), ("19500101", "19600101", ""), ("M", "F")]
    people = [person("|".join(each)) for each in product(*values)]
    for one, other in product(people, repeat=2):
        assert likeness(one, other) is likeness(other, one)
        assert (likeness(one, other) is SAME) == (not doubts(one, other))


def exported(store) -> int:
    return export_cohort(store, StringIO(), None, False).outcomes.total()


def pair(store, earlier: dict, later: dict) -> tuple[str, str]:
    uids = [
        reported(store, new_series(**{"StudyDate": day} | tags))
        for day, tags in (("20240101", earlier), ("20240115", later))
    ]
    for uid in uids:
        record_outcome(store, uid, "COVID-19", "reader")
    return uids[0], uids[1]


@pytest.mark.parametrize(
    ("tags", "same"),
    [
        ({}, True),
        ({"PatientID": "ANON", "PatientBirthDate": "19000101"}, False),
        ({"PatientID": "0", "PatientBirthDate": ""}, False),
    ],
)
def test_the_comparison_and_the_export_agree(store, tags, same):
    _, later = pair(store, tags, tags)
    assert (report_of(store, later).change is not None, exported(store)) == (same, 2 - same)


def test_a_reader_accepts_a_likely_prior_and_can_take_that_back(any_store):
    store = any_store
    earlier, later = pair(store, {"PatientBirthDate": ""}, {})
    assert (report_of(store, later).change, exported(store)) == (None, 2)
    decide_prior(store, later, 1, earlier, True, "reader")
    assert (report_of(store, later).change.study_instance_uid, exported(store)) == (earlier, 1)
    decide_prior(store, later, 2, earlier, False, "reader")
    assert (report_of(store, later).change, exported(store)) == (None, 2)
    elsewhere = reported(store, new_series(StudyDate="20240102"), Sender("X", "south"))
    with pytest.raises(NotFoundError):
        decide_prior(store, later, None, elsewhere, True, "reader")


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_dates_are_compared_as_dates(store):
    march, december = pair(store, {"StudyDate": "20260301"}, {"StudyDate": "2026.12.01"})
    assert report_of(store, march).change is None
    assert report_of(store, december).change.days == 275


@pytest.mark.parametrize("by_signing", [False, True])
def test_a_version_after_a_signed_one_has_the_priors_present_figures(store, by_signing):
    earlier, later = pair(store, {}, {})
    sign_report(store, later)
    signed = report_of(store, later)
    retry(store, earlier, "operator")
    age(store, earlier, 0)
    finish_job(store, start_job(store), lesion_ml=10)
    assert report_of(store, later) == signed
    if by_signing:  # No one signs a comparison that they have not seen.
        with pytest.raises(StaleVersionError):
            reading.sign_report(store, diagnosis_models(), later, 2, "another reader")
    else:
        set_signs(store, later, halo=True)
    report = report_of(store, later)
    assert (report.status, report.change.lungs.lesion_ml) == ("preliminary", 40)
