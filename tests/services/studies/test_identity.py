"""Corrections, stale copies, and another patient's images under a known study UID."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from pydicom import dcmread
from pydicom.uid import JPEGLSLossless

from lobewise_services.delivery.queue import record_attempt, replay
from lobewise_services.errors import ConflictError, NotFoundError, VersionRequiredError
from lobewise_services.intake.transfer import Sender
from lobewise_services.review import reading
from lobewise_services.store.tables import Change, Delivery, Event, OtherDetails, Standing, Status
from lobewise_services.studies.conflicts import Settlement, settle
from lobewise_services.studies.forms import form_path, view_folder
from lobewise_services.studies.requests import record_outcome, retry
from lobewise_services.studies.retention import apply_retention
from tests.support.dicom import dose_report, encode, screenshot, transcode
from tests.support.stores import (
    QUIET_S,
    SETTLE_S,
    age,
    changed,
    diagnosis_models,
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
    stored_files,
    study,
)

ARCHIVE = {"kind": "dicom", "name": "pacs", "ae_title": "PACS", "host": "127.0.0.1", "port": 104}
ANN = {"PatientID": "A1", "PatientName": "Ash^Ann", "PatientSex": "F"}
BOB = {"PatientID": "B2", "PatientName": "Birch^Bob", "PatientSex": "M"}


def give_values(store, uid):
    reading.record_answers(store, diagnosis_models(), uid, None, "reader", clinical={"fever": True})
    record_outcome(store, uid, "COVID-19", "reader")


def held_id(store, uid) -> int:
    (held,) = [x for x in rows(store, OtherDetails, uid) if x.standing is Standing.HELD]
    return held.id


@pytest.mark.parametrize(
    ("keyword", "value", "column"),
    [
        ("PatientID", "NEW", "patient_id"),
        ("PatientName", "Right^Name", "patient_name"),
        ("PatientBirthDate", "19510203", "birth_date"),
        ("AccessionNumber", "RIGHT-2", "accession_number"),
    ],
)
def test_known_images_with_new_details_make_a_version_under_them(store, keyword, value, column):
    series = new_series(PatientAge="054Y")
    uid = reported(store, series, forms=True)
    set_signs(store, uid, halo=True)
    give_values(store, uid)
    sign_report(store, uid)
    signed, seg = report_of(store, uid), dcmread(form_path(store, uid, "seg.dcm"))
    receive(
        store, [transcode(each, JPEGLSLossless) for each in changed(series, **{keyword: value})]
    )
    assert getattr(study(store, uid), column) == value
    with pytest.raises(ConflictError):
        reading.sign_report(store, diagnosis_models(), uid, None, "another reader")

    report = reissued(store, uid)
    assert (report.version, report.status) == (signed.version + 1, "preliminary")
    assert (report.lungs, report.signs["halo"].value) == (signed.lungs, True)
    assert report.patient.age_years == (72 if column == "birth_date" else 54)
    moved = column == "patient_id"
    assert report.reader.clinical == ({} if moved else {"fever": True})
    assert study(store, uid).outcome == (None if moved else "COVID-19")
    forms = {
        name: dcmread(form_path(store, uid, name)) for name in ("seg.dcm", "sr.dcm", "pdf.dcm")
    }
    assert {str(each.get(keyword)) for each in forms.values()} == {value}
    assert forms["seg.dcm"].PixelData == seg.PixelData
    assert forms["seg.dcm"].SOPInstanceUID != seg.SOPInstanceUID
    assert forms["seg.dcm"].SOPInstanceUID.encode() in form_path(store, uid, "sr.dcm").read_bytes()
    assert dcmread(form_path(store, uid, "seg.dcm", signed.version)) == seg
    assert report_of(store, uid, signed.version) == signed
    assert rows(store, Change, uid)[-1].version == report.version
    assert view_folder(store, uid).is_dir()


@pytest.mark.parametrize("keep", [True, False])
def test_values_from_the_former_patient_id_wait_for_a_reader(store, keep):
    series = new_series(**ANN)
    uid = reported(store, series, forms=True)
    give_values(store, uid)
    reading.record_impression(store, diagnosis_models(), uid, None, "reader", "Her lymphoma.")
    for patient in (BOB, BOB | {"PatientID": "B3"}):
        receive(store, changed(series, **patient))
        assert reissued(store, uid).impression is None
    reading.settle_unconfirmed(store, diagnosis_models(), uid, None, "reader", keep)
    assert report_of(store, uid).reader.clinical == ({"fever": True} if keep else {})
    assert report_of(store, uid).impression == ("Her lymphoma." if keep else None)
    assert study(store, uid).outcome == ("COVID-19" if keep else None)
    with pytest.raises(ConflictError, match="no values wait"):
        reading.settle_unconfirmed(store, diagnosis_models(), uid, None, "reader", True)


def test_both_patients_are_compared_afresh(any_store):
    store, series = any_store, new_series(StudyDate="20240110", **ANN)
    anns, bobs = (reported(store, new_series(StudyDate="20240101", **x)) for x in (ANN, BOB))
    uid = reported(store, series, forms=True)
    anns_next, bobs_next = (reported(store, new_series(**x)) for x in (ANN, BOB))
    sign_report(store, anns_next)
    receive(store, changed(series, **BOB))
    reissued(store, uid)
    priors = [report_of(store, x).change.study_instance_uid for x in (uid, anns_next, bobs_next)]
    assert priors == [bobs, anns, uid]


def test_it_says_what_went_out_and_sends_no_more_under_the_former_details(make_store):
    store, series = make_store(destinations=[ARCHIVE]), new_series(**ANN)
    uid = reported(store, series, forms=True)
    record_attempt(store, rows(store, Delivery, uid)[0], None)
    sign_report(store, uid)
    receive(store, changed(series, **BOB))
    set_signs(store, uid, halo=True)
    warning = reissued(store, uid).warnings[-1]
    assert "version 1 to pacs" in warning
    assert "Ash" not in warning
    states = [(each.version, each.state) for each in rows(store, Delivery, uid)]
    assert states == [(1, "delivered"), (2, "superseded"), (4, "pending")]
    with pytest.raises(ConflictError, match="former details"):
        replay(store, rows(store, Delivery, uid)[0].id, "operator")


def test_a_stale_copy_undoes_nothing_but_an_operator_can(store):
    series = new_series(20, **ANN)
    uid = reported(store, series[:15], forms=True)
    receive(store, changed(series[:15], **BOB))
    reissued(store, uid)
    receive(store, changed(series[:15], PatientID="UNKNOWN", PatientName="Trauma^One"))
    receive(store, [dcmread(form_path(store, uid, "sr.dcm", 1))], Sender("PACS"))
    receive(store, series[::-1], Sender("SCANNER"))
    age(store, uid, SETTLE_S)
    finish_job(store, start_job(store), forms=True)
    report = report_of(store, uid)
    assert (report.patient.id, report.series.slice_count) == ("B2", 20)
    assert not study(store, uid).held
    settle(store, uid, rows(store, OtherDetails, uid)[0].id, Settlement.ADOPT, "operator")
    assert reissued(store, uid).patient.id == "A1"


def test_new_images_of_the_patient_who_was_picked_by_mistake_are_held(store):
    series = new_series(**ANN)
    uid = reported(store, series, forms=True)
    receive(store, changed(series, **BOB))
    receive(store, [*series, *new_series(30, 1.25, StudyInstanceUID=uid, **ANN)])
    assert (study(store, uid).held, len(stored_files(store, uid))) == (True, 12)


def test_images_that_come_just_ahead_of_their_correction_are_not_left_held(store):
    series = new_series(20, **ANN)
    uid = reported(store, series[:15])
    receive(store, changed(series[::-1], **BOB))
    assert (study(store, uid).held, len(stored_files(store, uid))) == (False, 20)


def test_a_correction_during_the_analysis_is_never_published_under_the_former_details(store):
    series = new_series(**ANN)
    age(store, uid := receive(store, series), SETTLE_S)
    job = start_job(store)
    receive(store, changed(series, **BOB))
    assert finish_job(store, job) is None
    age(store, uid, SETTLE_S)
    assert finish_job(store, start_job(store)) == 1
    assert report_of(store, uid).patient.id == "B2"


def test_a_correction_after_retention_needs_no_stored_image(store):
    series = new_series(**ANN)
    uid = reported(store, series, forms=True)
    age(store, uid, 31 * 86400)
    apply_retention(store)
    assert not stored_files(store, uid)
    receive(store, changed(series, **BOB))
    assert (reissued(store, uid).patient.id, study(store, uid).held) == ("B2", False)


def test_senders_racing_with_a_correction_and_a_stale_copy_make_one_correction(any_store):
    series = new_series(**ANN)
    uid = reported(any_store, series)
    copies = [[encode(x) for x in files] for files in (changed(series, **BOB), series)] * 2
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda files: receive(any_store, files), copies))
    assert study(any_store, uid).patient_id == "B2"
    assert [each.kind for each in rows(any_store, Event, uid)].count("corrected") == 1


def test_a_skipped_study_has_one_identity(store):
    series = new_series(**ANN)
    uid = receive(store, [encode(each)[:-100] for each in series])
    assert age(store, uid, QUIET_S).status is Status.SKIPPED
    reported(store, changed(series, AccessionNumber="RIGHT", **BOB))
    report, row = report_of(store, uid), study(store, uid)
    assert (row.accession_number, row.patient_id) == ("RIGHT", "B2")
    assert (report.study.accession_number, report.patient.id) == ("RIGHT", "B2")


def test_a_scanner_a_pacs_and_a_dose_report_make_one_study(make_store):
    store, series = make_store(destinations=[ARCHIVE]), new_series(**ANN)
    uid = series[0].StudyInstanceUID
    bare = {"PatientBirthDate": "", "AccessionNumber": "", "PatientName": "ASH^A"}
    receive(store, [dose_report(StudyInstanceUID=uid, **ANN | bare), *series[:6]], Sender("CT1"))
    reported(store, changed(series, IssuerOfPatientID="HOSPITAL"))
    receive(store, series, Sender("CT1"))
    report = report_of(store, uid)
    assert (report.patient.name, report.patient.issuer) == ("Ash^Ann", "HOSPITAL")
    assert (report.study.accession_number, report.series.slice_count) == ("PHANTOM-1", 12)
    assert (study(store, uid).status, len(rows(store, Delivery, uid))) == (Status.REPORTED, 1)


@pytest.fixture
def conflict(store):
    """A signed study with no patient ID, under whose UID another person's better series comes."""
    uid = reported(store, new_series(**ANN | {"PatientID": ""}), forms=True)
    give_values(store, uid)
    sign_report(store, uid)
    receive(store, new_series(40, 1.25, StudyInstanceUID=uid, **BOB | {"PatientID": ""}))
    return uid


def test_another_patients_images_are_held_and_stop_the_signing(store, conflict):
    held = age(store, conflict, 99 * 86400)
    apply_retention(store)
    assert (held.held, held.status, held.patient_name) == (True, Status.REPORTED, "Ash^Ann")
    assert len(list(store.folder(held.folder).held(held_id(store, conflict)).iterdir())) == 40
    with pytest.raises(ConflictError, match="an operator must settle"):
        reading.sign_report(store, diagnosis_models(), conflict, None, "another reader")


@pytest.mark.parametrize(
    ("how", "name", "clinical"),
    [
        (Settlement.SEPARATE, "Birch^Bob", {}),
        (Settlement.JOIN, "Ash^Ann", {"fever": True}),
        (Settlement.ADOPT, "Birch^Bob", {}),
        (Settlement.DISCARD, None, None),
    ],
)
def test_an_operator_settles_it(store, conflict, how, name, clinical):
    signed, held = report_of(store, conflict), held_id(store, conflict)
    home = settle(store, conflict, held, how, "operator")
    assert not study(store, conflict).held
    assert not list(store.folder(study(store, conflict).folder).all_held.iterdir())
    with pytest.raises((NotFoundError, ConflictError)):
        settle(store, conflict, held, Settlement.DISCARD, "a second operator")
    if name:
        age(store, home, SETTLE_S)
        finish_job(store, start_job(store))
        report = report_of(store, home)
        assert (report.study_instance_uid, report.series.slice_count) == (home, 40)
        assert (report.patient.name, report.reader.clinical) == (name, clinical)
    untouched = how in (Settlement.SEPARATE, Settlement.DISCARD)
    assert (report_of(store, conflict) == signed) == untouched


def test_mending_another_series_leaves_a_signed_report_alone_and_a_rerun_asks(store):
    series = new_series()
    picture = encode(screenshot(StudyInstanceUID=series[0].StudyInstanceUID))
    uid = reported(store, [*series, picture[:-100]])
    sign_report(store, uid)
    receive(store, [picture])
    assert picture in [file.read_bytes() for file in stored_files(store, uid)]
    settled = age(store, uid, QUIET_S)
    assert (settled.status, settled.version) == (Status.REPORTED, 2)
    with pytest.raises(VersionRequiredError):
        retry(store, uid, "operator")
    retry(store, uid, "operator", seen_version=2)
    assert age(store, uid, 0).status is Status.QUEUED
