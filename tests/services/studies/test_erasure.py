import os
from dataclasses import replace

import pytest
from pydicom import dcmread
from pydicom.uid import JPEGLSLossless
from sqlalchemy import func, select

from lobewise.diagnosis.revision import supersede
from lobewise.forms.registry import FORMS
from lobewise_services.delivery.queue import record_attempt
from lobewise_services.errors import NotFoundError
from lobewise_services.store.tables import Base, Delivery, Status
from lobewise_services.studies import leases, results
from lobewise_services.studies.erasure import (
    COMPARISON_REMOVED,
    SignedReport,
    erase,
    remove_leftovers,
)
from lobewise_services.studies.forms import form_path, view_folder
from lobewise_services.studies.requests import retry, submit_correction
from lobewise_services.studies.retention import apply_retention
from lobewise_services.studies.revisions import publish_revision
from tests.support.dicom import scout, transcode
from tests.support.stores import (
    QUIET_S,
    SETTLE_S,
    age,
    finish_job,
    new_series,
    receive,
    report_of,
    reported,
    rows,
    sign_report,
    start_job,
    stored_files,
    study,
)

DAY_S = 86400
HOOK = {
    "kind": "webhook",
    "name": "hook",
    "site": "*",
    "url": "http://127.0.0.1",
    "secret": "s" * 16,
}


def keeps_images(store, uid, days) -> bool:
    age(store, uid, days * DAY_S)
    apply_retention(store)
    return bool(stored_files(store, uid))


def test_retention_removes_images_and_keeps_reports_and_features(any_store):
    uid = reported(any_store)
    assert keeps_images(any_store, uid, days=29)
    assert view_folder(any_store, uid).is_dir()
    assert not keeps_images(any_store, uid, days=2)
    assert report_of(any_store, uid).version == 1
    assert form_path(any_store, uid, "features.csv").exists()
    with pytest.raises(NotFoundError):
        view_folder(any_store, uid)
    assert not list(any_store.spool.iterdir())


def test_retention_spares_unprocessed_and_failed_studies(make_store):
    store = make_store(max_attempts=1)
    uid = receive(store, new_series())
    assert keeps_images(store, uid, days=99)
    lease = leases.claim(store, "worker")
    assert keeps_images(store, uid, days=99)
    leases.fail_attempt(store, lease, "a fault")
    assert keeps_images(store, uid, days=99)
    assert not keeps_images(store, receive(store, [scout()]), days=99)


def test_retention_spares_undelivered_studies(make_store):
    store = make_store(destinations=[HOOK])
    uid = reported(store)
    (delivery,) = rows(store, Delivery, uid)
    assert keeps_images(store, uid, days=99)
    record_attempt(store, delivery, "no answer", final=True)
    assert keeps_images(store, uid, days=99)
    record_attempt(store, delivery, None)
    assert not keeps_images(store, uid, days=0)


def test_after_retention_part_of_a_series_cannot_replace_its_report(store):
    series = new_series(20)
    uid = reported(store, series)
    assert not keeps_images(store, uid, days=31)
    compressed = [transcode(each, JPEGLSLossless) for each in series[10:]]
    for files in (new_series(10, 5, StudyInstanceUID=uid), series[:10], compressed):
        settled = age(store, receive(store, files), QUIET_S)
        assert (settled.status, settled.version) == (Status.REPORTED, 1)
    assert len(stored_files(store, uid)) == 30


def test_erasure_leaves_no_row_and_no_byte(make_store, database_url):
    store = make_store(database_url=database_url, destinations=[HOOK])
    uid = reported(store, new_series(PatientName="Zebedee^Quux"), forms=True)
    assert form_path(store, uid, "report.pdf").exists()
    erase(store, uid)
    with store.read() as session:
        for name in Base.metadata.tables.keys() - {"counters", "erasures"}:
            assert not session.scalar(select(func.count()).select_from(Base.metadata.tables[name]))
    assert not list(store.root.glob("studies/*/*"))
    assert not [path for path in store.root.glob("*.*") if b"Zebedee" in path.read_bytes()]


def test_a_study_erased_during_its_analysis_stays_erased(store):
    uid = receive(store, new_series())
    age(store, uid, SETTLE_S)
    job = start_job(store)
    copies = {path: path.read_bytes() for path in job.headers}
    erase(store, uid)
    job.folder.images.mkdir(parents=True)  # As if the worker had read them already.
    for path, content in copies.items():
        path.write_bytes(content)
    assert finish_job(store, job) is None
    assert not job.folder.path.exists()
    with pytest.raises(NotFoundError):
        study(store, uid)


def test_what_killed_processes_leave_is_swept_up(store):
    uid = reported(store)
    folder = store.folder(study(store, uid).folder)
    erase(store, uid)
    folder.version(1).mkdir(parents=True)
    old, fresh = store.spool / "old", store.spool / "fresh"
    old.touch()
    fresh.touch()
    os.utime(old, (0, 0))
    remove_leftovers(store)
    assert (folder.path.exists(), old.exists(), fresh.exists()) == (False, False, True)


def test_erasure_takes_a_studys_figures_out_of_unsigned_reports(any_store):
    store = any_store
    first, erased = (reported(store, new_series(StudyDate=f"2024010{day}")) for day in (1, 2))
    later = reported(store, forms=True)
    seen, drawn = report_of(store, later), dcmread(form_path(store, later, "sr.dcm"))
    assert seen.change.study_instance_uid == erased
    assert erase(store, erased) == []
    report, again = report_of(store, later, 1), form_path(store, later, "sr.dcm", 1)
    assert (report.change, report.warnings[-1]) == (None, COMPARISON_REMOVED)
    assert b"Comparison" not in again.read_bytes()
    assert dcmread(again).SOPInstanceUID != drawn.SOPInstanceUID
    assert report_of(store, later, 2).change.study_instance_uid == first
    assert drawn.SOPInstanceUID.encode() in form_path(store, later, "sr.dcm", 2).read_bytes()
    files = [path for path in store.root.rglob("*") if path.is_file()]
    assert not [path for path in files if erased.encode() in path.read_bytes()]


def test_erasure_leaves_a_signed_report_as_it_is_and_names_it(any_store):
    store = any_store
    erased, later = reported(store, new_series(StudyDate="20240101")), reported(store, forms=True)
    sign_report(store, later)
    seen = report_of(store, later)
    signed = {name: form_path(store, later, name).read_bytes() for name in ("sr.dcm", "pdf.dcm")}
    assert erase(store, erased) == [SignedReport(later, "PHANTOM-1", 2)]
    assert report_of(store, later) == seen
    assert {name: form_path(store, later, name).read_bytes() for name in signed} == signed
    publish_revision(store, later, 2, supersede(seen, seen, "signs"), "signs", "reader")
    assert report_of(store, later, 3).change is None


def test_a_form_drawn_during_an_erasure_is_drawn_again(store, monkeypatch):
    earlier = [reported(store, new_series(StudyDate="20240101"))]
    later, form = reported(store, forms=True), FORMS["sr.dcm"]

    def draw_during_erasure(*arguments):
        if earlier:
            erase(store, earlier.pop())
        return form.draw(*arguments)

    monkeypatch.setitem(FORMS, "sr.dcm", replace(form, draw=draw_during_erasure))
    assert b"Comparison" not in form_path(store, later, "sr.dcm", 1).read_bytes()


def test_a_refused_mask_does_not_keep_the_images_for_ever(store, tmp_path):
    uid, mask = reported(store), tmp_path / "mask.nii"
    mask.touch()
    submit_correction(store, uid, 1, mask, "reader")
    age(store, uid, QUIET_S)
    results.refuse_mask(store, start_job(store), "It misses the lungs.")
    assert study(store, uid).status is Status.REPORTED
    assert "misses the lungs" in study(store, uid).reason
    assert not keeps_images(store, uid, days=31)


def test_a_mask_refused_after_retention_is_not_used_by_a_later_run(store, tmp_path):
    series, mask = new_series(20), tmp_path / "mask.nii"
    mask.touch()
    uid = reported(store, series)
    assert not keeps_images(store, uid, days=31)
    age(store, receive(store, series[:1]), QUIET_S)
    submit_correction(store, uid, 1, mask, "reader")
    assert "Send the whole study" in age(store, uid, 0).reason
    age(store, receive(store, series), QUIET_S)
    retry(store, uid, "operator")
    age(store, uid, 0)
    assert start_job(store).new_mask is None


def test_an_erased_study_leaves_the_trend_of_all_but_signed_versions(any_store):
    first, second, _, last = (
        reported(any_store, new_series(StudyDate=f"2024010{day}"), lesion_ml=day)
        for day in (1, 2, 3, 4)
    )
    trend = [each.study_instance_uid for each in report_of(any_store, last).change.earlier]
    assert trend == [first, second]
    sign_report(any_store, last)
    signed = report_of(any_store, last)

    assert [(each.study_instance_uid, each.version) for each in erase(any_store, first)] == [
        (last, 2)
    ]
    assert report_of(any_store, last) == signed
    unsigned = report_of(any_store, last, 1)
    assert first not in unsigned.model_dump_json()
    assert "2024-01" not in unsigned.findings_text
