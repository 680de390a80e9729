"""Dates and outcomes, as laboratories write them."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lobewise.errors import DeclinedError
from lobewise.report.scores import Classes
from lobewise_services.site_models.dates import DateOrder, read_dates
from lobewise_services.site_models.laboratory import read_results
from lobewise_services.site_models.meanings import classify
from lobewise_services.site_models.outcomes import State, match_results
from tests.support.stores import new_series, reported

REFERENCE = Classes(positive="COVID-19", negative="other pneumonia")
PCR = Classes(positive="SARS-CoV-2 RT-PCR positive", negative="RT-PCR negative")
PAIR = Classes(positive="Influenza", negative="RSV")
LAYOUTS = (
    *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d 08:15", "%Y-%m-%dT08:15:00Z", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y 8:15 AM", "%m/%d/%y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y"),
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.sampled_from(LAYOUTS), st.lists(st.dates(date(2000, 1, 1), date(2040, 1, 1)), max_size=4))
def test_dates_are_read_rightly_or_refused(layout, days):
    cells = [day.strftime(layout) for day in days]
    order = DateOrder.MONTH_FIRST if layout.startswith("%m") else DateOrder.DAY_FIRST
    assert read_dates(cells, range(len(cells)), order) == days
    open_to_doubt = layout[:3] in ("%d/", "%m/") and all(day.day <= 12 for day in days)
    if open_to_doubt and any(day.day != day.month for day in days):
        with pytest.raises(DeclinedError, match="days or months come first"):
            read_dates(cells, range(len(cells)), None)
    else:
        assert read_dates(cells, range(len(cells)), None) == days


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        ("covid 19", (True, True, None)),
        ("SARS-CoV-2 PCR Detected", (True, True, None)),
        ("Positive", (True, True, None)),
        ("SARS-CoV-2 PCR not detected", (False, False, None)),
        ("non-COVID pneumonia", (False, False, None)),
        ("negative", (False, False, None)),
        ("influenza", (False, False, True)),
        ("Influenza A negative", (None, None, None)),
        ("rsv", (False, False, False)),
        ("No pneumonia", (None, False, None)),
        ("Suspected COVID-19", (None, None, None)),
        ("COVID?", (None, None, None)),
        ("Inconclusive", (None, None, None)),
    ],
)
def test_an_outcome_counts_only_where_its_meaning_is_plain(outcome, expected):
    assert tuple(classify(outcome, classes, {}) for classes in (REFERENCE, PCR, PAIR)) == expected


def test_a_result_names_its_test_and_a_table_that_cannot_be_matched_says_why(tmp_path):
    (file := tmp_path / "table").write_text("MRN,Date,Test,Result\n7,46095,Influenza A,positive\n")
    (result,) = read_results(file, None, None).results
    assert (result.outcome, result.day) == ("Influenza A positive", date(2026, 3, 14))
    for header, cause in [("MRN,Result", '"Patient ID" and "Date"'), ("MRN,PCR", "as `column`")]:
        file.write_text(f"{header}\n7,positive\n")
        with pytest.raises(DeclinedError, match=cause):
            read_results(file, None, None)


def test_an_awaited_result_is_no_outcome_beside_its_tests_name(store, tmp_path):
    reported(store, new_series(AccessionNumber="A1"))
    rows = [f"A1,PCR,{result}" for result in ("Pending", "N/A", "in progress", "", "-")]
    (file := tmp_path / "table").write_text("\n".join(["Accession,Test,Result", *rows]))
    *awaited, last = match_results(store, "default", read_results(file, None, None).results, 3)
    assert [each.reason for each in awaited] == ["It has no outcome."] * 4
    assert (last.state, last.result.outcome) == (State.NEW, "PCR -")
