import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import pytest
from sqlalchemy import delete, select

from lobewise.diagnosis.revision import supersede
from lobewise.diagnosis.trial import clinical_scores
from lobewise.report.scores import Score, Standing
from lobewise_services.errors import StaleVersionError
from lobewise_services.intake.transfer import Sender
from lobewise_services.store.journal import announce
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Change, Release, ReportVersion, Status, now
from lobewise_services.studies import results
from lobewise_services.studies.erasure import erase
from lobewise_services.studies.requests import record_outcome, submit_correction
from lobewise_services.studies.revisions import publish_revision
from tests.support.stores import (
    PACS,
    SETTLE_S,
    age,
    changed,
    finish_job,
    new_series,
    receive,
    reissued,
    report_of,
    reported,
    rows,
    set_signs,
    sign_report,
    start_job,
    study,
)


def test_of_readers_who_saw_one_version_only_one_succeeds(any_store):
    uid = reported(any_store)
    seen = report_of(any_store, uid)

    def publish(number):
        with suppress(StaleVersionError):
            publish_revision(any_store, uid, 1, supersede(seen, seen, "x"), "x", f"reader {number}")
            return f"reader {number}"

    with ThreadPoolExecutor(5) as pool:
        winners = list(filter(None, pool.map(publish, range(5))))
    assert [row.author for row in rows(any_store, ReportVersion, uid)] == [None, *winners]
    assert len(winners) == 1


def test_an_automatic_version_keeps_the_readers_input_and_the_signed_version(store):
    series = new_series(20)
    uid = reported(store, series[:15])
    set_signs(store, uid, halo=True)
    sign_report(store, uid)
    receive(store, series[15:])
    age(store, uid, SETTLE_S)
    job = start_job(store)
    set_signs(store, uid, fibrotic_band=False)
    assert finish_job(store, job) == 5
    report = report_of(store, uid)
    assert (report.status, report.verification) == ("preliminary", None)
    assert (report.signs["halo"].value, report.signs["fibrotic_band"].value) == (True, False)
    assert report_of(store, uid, study(store, uid).verified_version).status == "verified"


@pytest.mark.parametrize(
    ("earlier", "sender", "compared"),
    [
        ({}, PACS, True),
        ({"IssuerOfPatientID": "HOSPITAL"}, Sender("SCANNER"), True),
        ({"StudyDate": "20240115", "StudyTime": "0800"}, PACS, True),
        ({}, Sender("ELSEWHERE", "south"), False),
        ({"PatientID": "OTHER"}, PACS, False),
        ({"PatientBirthDate": "19700102"}, PACS, False),
        ({"StudyDate": "20240301"}, PACS, False),
    ],
)
def test_an_earlier_study_counts_if_site_id_and_birth_date_agree(store, earlier, sender, compared):
    reported(store, new_series(**{"StudyDate": "20240101"} | earlier), sender, lesion_ml=20)
    change = report_of(store, reported(store, lesion_ml=50)).change
    assert (change and change.lungs.lesion_ml) == (30 if compared else None)


def test_the_latest_earlier_study_is_the_one_compared(any_store):
    _, latest, _ = (reported(any_store, new_series(StudyDate=f"2024010{day}")) for day in (2, 9, 5))
    assert report_of(any_store, reported(any_store)).change.study_instance_uid == latest


def test_a_prior_that_comes_late_updates_the_comparison_unless_it_is_signed(any_store):
    current = reported(any_store, lesion_ml=50)
    prior = reported(any_store, new_series(StudyDate="20240105"), lesion_ml=20)
    reported(any_store, new_series(StudyDate="20240101"), lesion_ml=5)
    report = report_of(any_store, current)
    assert (report.version, report.change.lungs.lesion_ml) == (3, 30)
    assert [each.lungs.lesion_ml for each in report.change.earlier] == [5]
    assert report_of(any_store, prior).change.lungs.lesion_ml == 15

    sign_report(any_store, current)
    signed = report_of(any_store, current)
    reported(any_store, new_series(StudyDate="20240109"), lesion_ml=40)
    assert report_of(any_store, current) == signed


def test_a_score_whose_release_has_ended_is_on_trial_in_every_new_version(store):
    uid = reported(store)
    first = report_of(store, uid)
    release = {"name": "combined", "digest": first.provenance.diagnosis_models["combined"]}
    with store.write() as session:
        session.add(Release(site="default", actor="x", at=now(), validation={}, **release))
    released = {"combined": Score(probability=0.8, standing=Standing.RELEASED)}
    scored = first.model_copy(update={"scores": first.scores.model_copy(update=released)})
    publish_revision(store, uid, 1, supersede(scored, first, "x"), "x", "reader")
    prior = reported(store, new_series(StudyDate="20240105"))
    assert report_of(store, uid, 3).scores.combined.probability == 0.8

    with store.write() as session:
        session.execute(delete(Release))
    reported(store, new_series(StudyDate="20240109"))
    erase(store, prior)
    report = report_of(store, uid)
    assert report.version > 3
    assert (clinical_scores(report), report.scores.combined.trial.probability) == ([], 0.8)


def test_studies_without_a_birth_date_are_never_compared(store):
    reported(store, new_series(StudyDate="20240101", PatientBirthDate=""))
    assert report_of(store, reported(store, new_series(PatientBirthDate=""))).change is None


@pytest.fixture
def mask(tmp_path):
    (tmp_path / "mask.nii.gz").write_bytes(b"mask")
    return tmp_path / "mask.nii.gz"


def test_a_corrected_mask_stays_with_its_series(store, mask):
    series = new_series(20)
    uid = reported(store, series[:15])
    submit_correction(store, uid, 1, mask, "reader")
    with pytest.raises(StaleVersionError):
        submit_correction(store, uid, 1, mask, "second reader")
    age(store, uid, 0)
    corrected = start_job(store)
    assert corrected.new_mask.read_bytes() == b"mask"
    corrected.output.mkdir()
    corrected.folder.corrected(corrected.output.name).touch()
    finish_job(store, corrected)
    assert rows(store, ReportVersion, uid)[-1].author == "reader"

    age(store, receive(store, series[15:]), SETTLE_S)
    late = start_job(store)
    assert (late.new_mask, late.kept_mask.parent) == (None, corrected.output)
    late.output.mkdir()
    late.folder.corrected(late.output.name).touch()
    finish_job(store, late)

    age(store, receive(store, new_series(40, 1.25, StudyInstanceUID=uid)), SETTLE_S)
    better = start_job(store)
    assert (better.new_mask, better.kept_mask) == (None, None)
    finish_job(store, better)
    assert results.MASK_LEFT_BEHIND in report_of(store, uid).warnings


def test_a_mask_that_cannot_be_used_fails_visibly_and_the_report_stands(store, mask):
    uid = reported(store)
    submit_correction(store, uid, 1, mask, "reader")
    age(store, uid, 0)
    results.refuse_mask(store, start_job(store), "It lies outside the lungs.")
    failed = study(store, uid)
    assert (failed.status, failed.version) == (Status.REPORTED, 1)
    assert "outside the lungs" in failed.reason
    assert rows(store, Change, uid)[-1].status is Status.FAILED
    submit_correction(store, uid, 1, mask, "reader")


def test_a_refused_mask_does_not_hold_up_corrected_details(store, mask):
    series = new_series()
    uid = reported(store, series, forms=True)
    submit_correction(store, uid, 1, mask, "reader")
    age(store, uid, 0)
    age(store, receive(store, changed(series, PatientID="RIGHT")), SETTLE_S)
    results.refuse_mask(store, start_job(store), "It lies outside the lungs.")
    assert age(store, uid, 0).status is Status.QUEUED
    assert reissued(store, uid).patient.id == "RIGHT"
    assert (study(store, uid).status, study(store, uid).amendment) == (Status.REPORTED, None)


def test_an_outcome_is_not_overwritten_unawares(store):
    uid = reported(store)
    record_outcome(store, uid, "COVID-19", "one")
    with pytest.raises(StaleVersionError):
        record_outcome(store, uid, "influenza", "other")
    record_outcome(store, uid, "influenza", "other", replaces="COVID-19")
    assert study(store, uid).outcome == "influenza"


def test_a_reader_of_the_change_feed_misses_nothing_under_concurrent_writers(any_store):
    uids, each = [receive(any_store, new_series(1)) for _ in range(4)], 25

    def write(uid):
        for number in range(each):
            with any_store.write() as session:
                announce(session, find_study(session, uid, lock=True), Status.SKIPPED)
                session.flush()
                # Commits come late and unevenly, as they do under load.
                threading.Event().wait(0.002 * (number % 3))

    seen = [0]
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, uid) for uid in uids]
        finished = False
        while not finished:
            # A reader that never pauses holds the GIL, and the writers then time out on the lock.
            finished = not wait(writers, timeout=0.0005).not_done
            with any_store.read() as session:
                seen += session.scalars(
                    select(Change.id).where(Change.id > seen[-1]).order_by("id")
                )
    assert [writer.exception() for writer in writers] == [None] * len(uids)
    assert len(seen) - 1 == each * len(uids)


def test_a_cursor_stays_good_after_an_erasure(store):
    erased = reported(store)
    cursor = rows(store, Change, erased)[0].id
    erase(store, erased)
    assert rows(store, Change, reported(store))[0].id > cursor
