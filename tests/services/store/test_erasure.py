import os

import pytest
from sqlalchemy import func, select

from lobewise_services.delivery.queue import note_try
from lobewise_services.errors import NotFoundError
from lobewise_services.store import leases
from lobewise_services.store.erasure import apply_retention, erase, remove_leftovers
from lobewise_services.store.forms import form_path, view_folder
from lobewise_services.store.tables import Base, Delivery, Status
from tests.support.dicom import scout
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
    leases.give_up(store, lease, "a fault")
    assert keeps_images(store, uid, days=99)
    assert not keeps_images(store, receive(store, [scout()]), days=99)


def test_retention_spares_undelivered_studies(make_store):
    store = make_store(destinations=[HOOK])
    uid = reported(store)
    (delivery,) = rows(store, Delivery, uid)
    assert keeps_images(store, uid, days=99)
    note_try(store, delivery, "no answer", final=True)
    assert keeps_images(store, uid, days=99)
    note_try(store, delivery, None)
    assert not keeps_images(store, uid, days=0)


def test_after_retention_part_of_a_series_cannot_replace_its_report(store):
    series = new_series(20)
    uid = reported(store, series)
    assert not keeps_images(store, uid, days=31)
    for files in (new_series(10, 5, StudyInstanceUID=uid), series[:10], series[10:]):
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
