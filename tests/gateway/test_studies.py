import re
from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from lobewise_services.review import presence
from lobewise_services.review.worklist import CURSOR_PATTERN, cursor_after
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Status, Study
from tests.support import stores
from tests.support.dicom import scout
from tests.support.gateway import end_without_report, path, queued, reported


def listed(gateway, **params) -> list[str]:
    """Every study, by following the cursors."""
    page = gateway.http.get("/api/v1/studies", params=params).raise_for_status().json()
    rest = listed(gateway, **params | {"cursor": page["next"]}) if page["next"] else []
    return [item["study_instance_uid"] for item in page["items"]] + rest


def test_pages_hold_each_study_once_in_either_order(any_gateway):
    store = any_gateway.store
    mild, severe, tied, clear = (reported(store, lesion_ml=ml) for ml in (10 / 3, 900, 10 / 3, 0))
    waiting = queued(store)
    for limit in (1, 2, 5):
        assert listed(any_gateway, limit=limit) == [waiting, clear, tied, severe, mild]
        by_severity = listed(any_gateway, limit=limit, sort="severity")
        assert by_severity == [severe, tied, mild, clear, waiting]


def test_a_study_that_arrives_between_pages_shifts_nothing(gateway):
    first, _ = queued(gateway.store), queued(gateway.store)
    cursor = gateway.http.get("/api/v1/studies?limit=1").json()["next"]
    queued(gateway.store)
    assert listed(gateway, cursor=cursor) == [first]


@settings(derandomize=True, database=None, deadline=None)
@given(st.floats(0, 100) | st.just(-1.0))
def test_a_cursor_keeps_the_exact_severity(percent):
    cursor = cursor_after(Study(id=7, lesion_percent=percent))
    assert re.fullmatch(CURSOR_PATTERN, cursor)
    assert float(cursor.partition("_")[2]) == percent


def test_filters_match_exactly_and_search_matches_parts(any_gateway):
    store = any_gateway.store
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "MÜLLER^Anna"}
    anna = reported(store, "north", PatientID="P_1", AccessionNumber="A100", **name)
    bob = queued(store, PatientName="Okafor^Bob", PatientID="PX1", AccessionNumber="A1")
    for params, expected in [
        ({"accession_number": "A1"}, [bob]),
        ({"patient_id": "P_1"}, [anna]),
        ({"patient_id": "P_1", "status": "queued"}, []),
        ({"status": "reported"}, [anna]),
        ({"site": "north"}, [anna]),
        ({"search": "anna, müller"}, [anna]),
        ({"search": "a1"}, [bob, anna]),
        ({"search": "p_1"}, [anna]),
        ({"search": "%"}, []),
        ({"search": "' OR 1=1 --"}, []),
    ]:
        assert listed(any_gateway, **params) == expected, params


def test_a_study_says_why_each_series_was_or_was_not_used(gateway):
    files = stores.new_series(PatientBirthDate="19650230")
    shared = {name: files[0].get(name) for name in ("StudyInstanceUID", "PatientBirthDate")}
    uid = stores.reported(gateway.store, [*files, scout(**shared)])
    study = gateway.http.get(path(uid)).json()
    assert (study["status"], study["report_status"]) == ("reported", "preliminary")
    assert study["birth_date"] is None
    assert [series["used"] for series in study["series"]] == [True, False]
    assert study["series"][0]["series_instance_uid"] == files[0].SeriesInstanceUID
    assert all(series["reason"] for series in study["series"])
    assert study["events"][0]["kind"] == "receiving"
    assert [(each["destination"], each["state"]) for each in study["deliveries"]] == [
        ("archive", "pending")
    ]


def test_retry_reopens_a_failed_study(gateway):
    uid = queued(gateway.store)
    end_without_report(gateway.store)
    assert gateway.http.get(path(uid)).json()["reason"] == "The worker ran out of memory."
    assert gateway.http.post(path(uid, "retry")).status_code == 202
    assert stores.age(gateway.store, uid, stores.QUIET_S).status is Status.QUEUED


def test_an_expedited_study_is_taken_first_but_only_an_order_makes_one_urgent(gateway):
    _, second = queued(gateway.store), queued(gateway.store)
    stat = queued(gateway.store, RequestedProcedurePriority="STAT")
    assert not gateway.as_role("reader").post(path(second, "expedite")).json()["urgent"]
    assert stores.start_job(gateway.store).study.uid == second
    assert gateway.http.post(path(stat, "expedite")).json()["urgent"]


def test_erasure_leaves_only_the_audit_trail(gateway):
    uid = reported(gateway.store, forms=True)
    gateway.http.get(path(uid, "report.pdf")).raise_for_status()
    folder = gateway.store.folder(stores.study(gateway.store, uid).folder).path
    assert gateway.http.delete(path(uid)).status_code == 204
    assert not folder.exists()
    for rest in ("", "report", "report.pdf", "view"):
        assert gateway.http.get(path(uid, rest)).status_code == 404
    assert gateway.http.get("/api/v1/changes").json()["items"] == []
    trail = gateway.http.get("/api/v1/audit", params={"study_uid": uid}).json()["items"]
    assert trail[0]["action"] == "erased"


def test_a_search_ignores_accents_apostrophes_and_hyphens(any_gateway):
    for name, searches in {
        "García-López^José": ["garcia", "GARCÍA lopez", "garcialopez"],
        "MÜLLER^Søren": ["muller soren", "Mu\u0308ller"],
        "O'Brien^Łukasz": ["obrien", "o\u2019brien lukasz"],
        "Иванов^Пётр": ["ИВАНОВ петр"],
    }.items():
        uid = queued(any_gateway.store, SpecificCharacterSet="ISO_IR 192", PatientName=name)
        for search in searches:
            assert listed(any_gateway, search=search) == [uid], search
    with any_gateway.store.write() as session:
        find_study(session, uid).patient_name = "Núñez^Ana"
    assert (listed(any_gateway, search="nunez"), listed(any_gateway, search="петр")) == ([uid], [])


def test_the_list_to_read_has_urgent_orders_first_and_filters_by_date(any_gateway):
    store, stat = any_gateway.store, {"RequestedProcedurePriority": "STAT"}
    skipped = queued(store, StudyDate="")
    end_without_report(store, Status.SKIPPED)
    march, april, may, signed = (
        reported(store, StudyDate=f"2024{month:02}01", PatientID=f"P{month}", **more)
        for month, more in {3: stat, 4: {}, 5: stat, 6: {}}.items()
    )
    any_gateway.http.post(path(signed, "verify")).raise_for_status()
    for params, expected in [
        ({"signed": False, "sort": "urgent"}, [may, march, april]),
        ({"signed": False, "status": "skipped"}, [skipped]),
        ({"signed": True}, [signed]),
        ({"urgent": True}, [may, march]),
        ({"date_from": "2024-04-01", "date_to": "2024-05-01"}, [may, april]),
        ({"date_to": "2024-03-31"}, [march]),
    ]:
        assert listed(any_gateway, limit=1, **params) == expected, params


def test_the_list_says_who_else_has_a_study_open(any_gateway, monkeypatch):
    uid = reported(any_gateway.store)
    reader = any_gateway.as_role("reader", name="Dr Here")

    def open_by(client):
        return client.get("/api/v1/studies").json()["items"][0]["open_by"]

    for _ in range(2):
        assert reader.put(path(uid, "presence")).json() == []
    assert (open_by(any_gateway.http), open_by(reader)) == (["Dr Here"], [])
    assert any_gateway.http.put(path(uid, "presence")).json() == ["Dr Here"]
    reader.delete(path(uid, "presence"))
    assert (open_by(any_gateway.http), open_by(reader)) == ([], ["admin"])
    monkeypatch.setattr(presence, "LIFETIME", timedelta(0))
    assert open_by(reader) == []


def test_a_head_ct_is_called_what_it_is_and_other_refusals_name_their_series(gateway):
    for description, reason in {
        "CT_HEAD w/o": "Not a chest CT: its description says “HEAD”",
        "Head and chest": "No series can be analysed. Thin: The series has too few slices",
    }.items():
        files = stores.new_series(StudyDescription=description, SeriesDescription="Thin")
        uid = stores.receive(gateway.store, files[:2])
        assert stores.age(gateway.store, uid, stores.QUIET_S).reason.startswith(reason)
