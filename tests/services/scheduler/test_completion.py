import pytest

from lobewise.volume.choice import Verdict
from lobewise_services.intake.transfer import Transfer
from lobewise_services.scheduler import completion
from lobewise_services.store.tables import Change, Series, Status
from lobewise_services.studies import results
from tests.support.dicom import dose_report, scout, screenshot
from tests.support.stores import (
    PACS,
    QUIET_S,
    SETTLE_S,
    age,
    finish_job,
    keep,
    new_series,
    receive,
    report_of,
    reported,
    rows,
    start_job,
    study,
)


def feed(store, uid) -> list[tuple]:
    return [(change.status, change.version) for change in rows(store, Change, uid)]


def test_a_gap_free_stack_is_queued_soon_after_its_association_closes(any_store):
    with Transfer(any_store, PACS) as transfer:
        for dataset in new_series():
            uid = keep(transfer, dataset).study_uid
        assert age(any_store, uid, SETTLE_S).status is Status.RECEIVING
    assert age(any_store, uid, 0).status is Status.RECEIVING
    assert age(any_store, uid, SETTLE_S).status is Status.QUEUED


def test_a_stack_with_a_gap_waits_out_the_quiet_period(store):
    series = new_series(20)
    uid = receive(store, series[:9] + series[10:])
    assert age(store, uid, SETTLE_S).status is Status.RECEIVING
    assert age(store, uid, QUIET_S).status is Status.QUEUED


def test_one_association_for_each_image_makes_one_report(store):
    for dataset in new_series():
        uid = receive(store, [dataset])
        assert age(store, uid, SETTLE_S / 2).status is Status.RECEIVING
    age(store, uid, SETTLE_S)
    finish_job(store, start_job(store))
    assert feed(store, uid) == [("reported", 1)]
    assert report_of(store, uid).series.slice_count == 12


def test_every_instance_resets_the_quiet_period(store):
    uid = receive(store, [scout()])
    assert age(store, uid, QUIET_S * 0.7).status is Status.RECEIVING
    receive(store, [dose_report(StudyInstanceUID=uid)])
    assert age(store, uid, QUIET_S * 0.7).status is Status.RECEIVING
    assert age(store, uid, QUIET_S * 0.7).status is Status.SKIPPED


def test_a_skipped_study_says_why_and_new_instances_reopen_it(any_store):
    uid = receive(any_store, [scout()])
    assert "localizer" in age(any_store, uid, QUIET_S).reason
    reported(any_store, new_series(StudyInstanceUID=uid))
    assert study(any_store, uid).reason is None
    assert feed(any_store, uid) == [("skipped", None), ("reported", 1)]


def test_cut_off_lungs_wait_for_the_rest_of_a_paused_series(store):
    series = new_series(20)
    uid = receive(store, series[:10])
    age(store, uid, SETTLE_S)
    assert not results.record_verdict(store, start_job(store), Verdict.PARTIAL, "Cut off.")
    assert age(store, uid, SETTLE_S).status is Status.RECEIVING
    reported(store, series[10:])
    assert feed(store, uid) == [("reported", 1)]


def test_cut_off_lungs_are_reported_once_nothing_more_comes(store):
    uid = receive(store, new_series())
    age(store, uid, SETTLE_S)
    results.record_verdict(store, start_job(store), Verdict.SLIVER_MISSING, "Cut off.")
    age(store, uid, QUIET_S)
    job = start_job(store)
    assert results.record_verdict(store, job, Verdict.SLIVER_MISSING, "Cut off.")
    assert finish_job(store, job) == 1


def test_slices_that_arrive_during_the_analysis_make_one_report(store):
    series = new_series(20)
    uid = receive(store, series[:10])
    age(store, uid, SETTLE_S)
    job = start_job(store)
    receive(store, series[10:])
    assert finish_job(store, job) is None
    assert not job.output.exists()
    age(store, uid, SETTLE_S)
    assert finish_job(store, start_job(store)) == 1
    assert report_of(store, uid).series.slice_count == 20


def test_a_dose_report_during_the_analysis_does_not_undo_it(store):
    uid = receive(store, new_series())
    age(store, uid, SETTLE_S)
    job = start_job(store)
    receive(store, [dose_report(StudyInstanceUID=uid)])
    assert finish_job(store, job) == 1
    assert age(store, uid, SETTLE_S).status is Status.REPORTED
    assert feed(store, uid) == [("reported", 1)]


def test_late_slices_make_a_version_that_names_the_old_one(any_store):
    series = new_series(20)
    uid = reported(any_store, series[:15])
    reported(any_store, series[15:])
    report = report_of(any_store, uid)
    assert (report.version, report.series.slice_count) == (2, 20)
    assert (report.predecessor.version, report.predecessor.reason) == (1, "more slices arrived")
    assert report_of(any_store, uid, 1).series.slice_count == 15


def test_only_a_better_series_makes_a_new_version(store):
    uid = reported(store, new_series(20, 2.5))
    worse = new_series(10, 5, StudyInstanceUID=uid, SeriesDescription="thick")
    receive(store, [*worse, screenshot(StudyInstanceUID=uid)])
    assert age(store, uid, SETTLE_S).status is Status.REPORTED
    reported(store, new_series(40, 1.25, StudyInstanceUID=uid, SeriesDescription="thin"))
    assert report_of(store, uid).predecessor.reason == "a better series arrived"
    series = {each.description: each for each in rows(store, Series, uid)}
    assert [name for name, each in series.items() if each.used] == ["thin"]
    assert "1-1.5 mm" in series["thick"].reason
    assert all(each.reason for each in series.values())


@pytest.mark.parametrize("verdict", list(Verdict))
def test_the_next_series_is_tried_when_the_best_one_lacks_lungs(store, verdict):
    uid = receive(store, new_series(40, 1.25))
    receive(store, new_series(20, 2.5, StudyInstanceUID=uid))
    age(store, uid, SETTLE_S)
    assert not results.record_verdict(store, start_job(store), verdict, "Not whole lungs.")
    age(store, uid, 0)
    finish_job(store, start_job(store))
    assert report_of(store, uid).series.slice_count == 20


def test_a_study_without_lungs_is_skipped_only_after_the_quiet_period(store):
    uid = receive(store, new_series())
    age(store, uid, SETTLE_S)
    results.record_verdict(store, start_job(store), Verdict.DECLINED, "No lungs were found.")
    assert age(store, uid, 0).status is Status.RECEIVING
    assert "No lungs were found." in age(store, uid, QUIET_S).reason


def test_a_fault_on_one_study_fails_it_and_spares_the_rest(store, monkeypatch):
    bad, good = receive(store, new_series()), receive(store, new_series())
    index_study = completion.index_study
    monkeypatch.setattr(
        completion, "index_study", lambda s, each: 1 / (each.uid != bad) and index_study(s, each)
    )
    assert age(store, good, SETTLE_S).status is Status.QUEUED
    assert "ZeroDivisionError" in age(store, bad, QUIET_S).reason
