"""Query and retrieve, against Orthanc and DCMTK."""

import json
from contextlib import suppress

import pytest
from pydicom.uid import JPEGLSLossless
from sqlalchemy import update
from typer.testing import CliRunner

from lobewise_cli.backfill import read_accessions
from lobewise_cli.main import app
from lobewise_services.access.audit import AuditTrail
from lobewise_services.access.tokens import ADMIN
from lobewise_services.fetching.archive import FetchError
from lobewise_services.fetching.priors import candidates, fetch_priors
from lobewise_services.fetching.studies import fetch_study
from lobewise_services.monitoring.queue import failing_sources
from lobewise_services.review.worklist import Filters, Order, list_studies
from lobewise_services.store.tables import Delivery, Event, Fetch, PriorSearch, now
from lobewise_services.studies import leases
from lobewise_services.studies.erasure import erase
from lobewise_services.studies.sites import Sender
from tests.support.dicom import dose_report, scout, transcode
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

WAYS = ["orthanc-move", "orthanc-get", "orthanc-web", "dcmtk-move", "dcmtk-get"]
HOOK = {"kind": "webhook", "name": "hook", "url": "http://127.0.0.1", "secret": "s" * 16}


def earlier(day: int, slices: int = 8, **tags) -> list:
    defaults = {"StudyDate": f"202401{day:02}", "AccessionNumber": f"A{day}"}
    return new_series(slices, **defaults | tags)


def uids(store, **filters) -> set[str]:
    with store.read() as session:
        return {x.uid for x in list_studies(session, Filters(**filters), Order.NEWEST, None, 99)[0]}


def search_now(store, source) -> None:
    with store.write() as session:
        session.execute(update(PriorSearch).values(due_at=now()))
    fetch_priors(store, source)


def journal(store, uid) -> str:
    return " ".join(event.detail for event in rows(store, Event, uid))


@pytest.mark.parametrize("way", WAYS)
def test_a_new_studys_earlier_chest_ct_is_fetched_after_its_report(connect, way):
    site = connect(way, destinations=[HOOK])
    store, wanted = site.store, earlier(5)
    prior = wanted[0].StudyInstanceUID
    if way.startswith("orthanc"):
        wanted = [transcode(each, JPEGLSLossless) for each in wanted]
    stranger = {"PatientName": "Other^Person", "PatientBirthDate": "19510101"}
    decoys = [earlier(2, 1), earlier(8, 1, StudyDescription="CT HEAD"), earlier(9, 1, **stranger)]
    decoys += [earlier(10, 1, PatientID="PHANTOM2"), earlier(20, 1)]
    report = dose_report(StudyInstanceUID=prior, StudyDate="20240105", AccessionNumber="A5")
    site.archive.add([report, *wanted, *(each for (each,) in decoys)])

    uid = reported(store)
    assert uids(store) == {uid}
    fetch_priors(store, site.source)
    assert (uids(store), uids(store, signed=False)) == ({uid, prior}, {uid})
    assert len(stored_files(store, prior)) == 8

    age(store, prior, SETTLE_S)
    age(store, later := receive(store, new_series(PatientID="NEXT")), SETTLE_S)
    assert leases.claim(store, "worker").study_id == study(store, later).id
    finish_job(store, start_job(store), lesion_ml=20)
    assert report_of(store, uid).change.study_instance_uid == prior
    assert (len(rows(store, Delivery, uid)), rows(store, Delivery, prior)) == (2, [])
    search_now(store, site.source)
    assert (rows(store, PriorSearch, uid), rows(store, PriorSearch, prior)) == ([], [])
    assert len(uids(store)) == 3


def test_an_outage_is_waited_out_and_a_useless_or_erased_prior_gives_way(connect):
    site = connect("dcmtk-get")
    store, wanted, erased = site.store, earlier(2), earlier(5)
    useless = scout(StudyDate="20240109")
    site.archive.add([*wanted, *erased, useless])
    erase(store, gone := receive(store, erased))
    AuditTrail(store).changed(ADMIN, "erased", [(gone, "default")])
    uid = reported(store)
    site.archive.stop()
    fetch_priors(store, site.source)
    assert "could not be fetched from archive: no connection" in journal(store, uid)
    with store.read() as session:
        assert failing_sources(session, ["archive"], None) == {"archive": 1}
    site.archive.start()
    search_now(store, site.source)
    assert age(store, useless.StudyInstanceUID, QUIET_S).status == "skipped"
    search_now(store, site.source)
    assert uids(store, fetched=True) == {useless.StudyInstanceUID, wanted[0].StudyInstanceUID}


def test_another_sites_archive_and_a_placeholder_id_are_never_asked(connect):
    store = connect("orthanc-web", source={"site": "north"}).store
    assert not rows(store, PriorSearch, reported(store))
    north = {"IssuerOfPatientID": "north"}
    assert not rows(store, PriorSearch, reported(store, new_series(PatientID="ANON", **north)))
    assert rows(store, PriorSearch, reported(store, new_series(**north)))


def test_a_fetched_study_that_is_then_sent_is_read_and_delivered(connect):
    site, series = connect("orthanc-get", destinations=[HOOK]), earlier(5)
    site.archive.add(series)
    fetch(site, "--accession", "A5")
    age(site.store, uid := series[0].StudyInstanceUID, SETTLE_S)
    finish_job(site.store, start_job(site.store))
    receive(site.store, series)
    assert (uids(site.store, signed=False), len(rows(site.store, Delivery, uid))) == ({uid}, 1)


def fetch(site, *arguments: str, **variables: str):
    settings = site.store.settings
    environment = {
        "LOBEWISE_DATA_DIR": str(settings.data_dir),
        "LOBEWISE_MIN_FREE_DISK_MB": "1",
        "LOBEWISE_SOURCES": f"[{site.source.model_dump_json(exclude_unset=True)}]",
        "LOBEWISE_DESTINATIONS": json.dumps([HOOK]),
    }
    return CliRunner().invoke(app, ["fetch", *arguments], env=environment | variables)


@pytest.mark.parametrize("way", ["orthanc-move", "orthanc-web", "dcmtk-get"])
def test_a_back_fill_shows_progress_and_resumes(connect, way):
    site = connect(way)
    store, first, second = site.store, earlier(2), earlier(4, PatientID="2")
    head = earlier(3, 1, PatientID="3", StudyDescription="Head", AccessionNumber="A 3/x&y")
    site.archive.add([*first, *second, *head, *earlier(9, 1)])
    dates = ["--from", "2024-01-01", "--to", "20240104"]
    assert "would be fetched: 2" in fetch(site, *dates, "--dry-run").stdout
    assert not uids(store)

    with store.write() as session:  # As a run that was interrupted leaves it.
        session.add(
            Fetch(study_uid=first[0].StudyInstanceUID, site="default", deliver=False, at=now())
        )
    uid = receive(store, first[:3])
    run = fetch(site, *dates)
    assert run.exit_code == 0, run.output
    assert "[4/4] 2024-01-04, study 1 of 1 (A4): fetched" in run.stderr
    assert (len(uids(store, fetched=True)), len(stored_files(store, uid))) == (2, 8)
    assert "already here: 2" in fetch(site, *dates).stdout

    age(store, uid, SETTLE_S)
    finish_job(store, start_job(store))
    assert not rows(store, Delivery, uid)
    run = fetch(
        site, "--accession", "A2", "--accession", "A 3/x&y", "--accession", "A0", "--deliver"
    )
    assert (run.exit_code, len(uids(store)), len(rows(store, Delivery, uid))) == (1, 3, 1)
    assert "A0: no CT study has this accession number" in run.stderr


@pytest.mark.parametrize("way", ["orthanc-get", "orthanc-web"])
def test_a_shared_archive_gives_a_site_only_its_own_patients(connect, way):
    issuers = {"NORTH": "north", "SOUTH": "south"}
    callers = [{"ae_title": "PACS", "address": "127.0.0.1", "issuers": issuers}]
    site = connect(way, source={"site": "north"}, callers=callers)
    own, foreign = (
        earlier(2, 1, IssuerOfPatientID="NORTH"),
        earlier(3, 1, IssuerOfPatientID="SOUTH"),
    )
    site.archive.add([*own, *foreign])
    own_uid = own[0].StudyInstanceUID
    variables = {"LOBEWISE_CALLERS": json.dumps(callers), "LOBEWISE_DESTINATIONS": "[]"}
    run = fetch(site, "--from", "2024-01-01", "--to", "2024-01-04", **variables)
    assert (run.exit_code, uids(site.store)) == (0, {own_uid})
    assert "another site's patient: 1" in run.stdout

    with suppress(FetchError):  # As when an archive's answer to the query leaves the issuer out.
        fetch_study(site.store, site.source, foreign[0].StudyInstanceUID)
    assert uids(site.store) == {own_uid}
    later = receive(site.store, new_series(1), Sender("SCANNER", "north"))
    assert candidates(site.store, site.source, study(site.store, later)) == [own_uid]


def test_slips_name_their_cause(connect):
    site = connect("orthanc-move")
    site.archive.add(earlier(2, 1))
    for arguments, variables, cause in [
        ("", {}, "give either --from"),
        ("--from 2024-02-01 --to 2024-01-01", {}, "is after"),
        ("--accession A*", {}, "wildcards"),
        ("--accession A2 --source other", {}, "must be one of archive"),
        ("--accession A2", {"LOBEWISE_SOURCES": "[]"}, "no archive is configured"),
        ("--accession A2", {"LOBEWISE_AE_TITLE": "STRANGER"}, "archive: it"),
        ("--accession A2", {"LOBEWISE_MIN_FREE_DISK_MB": str(2**40)}, "min_free_disk_mb"),
    ]:
        assert cause in str(fetch(site, *arguments.split(), **variables).exception), arguments
    assert not uids(site.store)


@pytest.mark.parametrize(
    "content",
    [
        b"007\r\n\r\nA-2 \r\n",
        "007\nA-2".encode("utf-16"),
        b"Exported today\n\nName;ACCESSION_NUMBER\nAsh;007\n;\nBirch;A-2\n",
        b"\xef\xbb\xbfAccession\n007\nA-2\n",
    ],
)
def test_accession_numbers_are_read_as_users_save_them(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content)
    assert read_accessions(tmp_path / "list.csv") == ["007", "A-2"]
