import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import httpx
import pydicom
import pytest
from pydicom.uid import generate_uid

from lobewise.report.model import Report
from lobewise_services.access.tokens import revoke_token
from lobewise_services.store.tables import Status
from tests.support import stores
from tests.support.environment import wait_until
from tests.support.gateway import TOKEN, Gateway, end_without_report, path, queued, reported

LONG = {"wait": 600}  # Past the client's timeout, so a poll that is not woken fails the test.


@pytest.fixture
def waiting_for():
    """Start a request, and return its future once the gateway holds it."""
    with ThreadPoolExecutor() as pool:

        def start(gateway, address, client=None, **options):
            future = pool.submit((client or gateway.http).get, address, **options)
            wait_until(lambda: len(gateway.context.waiting))
            return future

        yield start


def test_the_status_follows_the_study(gateway):
    assert gateway.http.get(path("1.2.3", "report"), params={"wait": 0.05}).status_code == 404
    uid = queued(gateway.store)
    pending = gateway.http.get(path(uid, "report"), params={"wait": 0.05})
    assert (pending.status_code, pending.json()["status"]) == (202, "queued")
    stores.finish_job(gateway.store, stores.start_job(gateway.store))
    answer = gateway.http.get(path(uid, "report"))
    assert Report.model_validate_json(answer.content) == stores.report_of(gateway.store, uid)
    assert answer.json()["update_pending"] is False
    assert answer.headers["cache-control"] == "no-store"


@pytest.mark.parametrize("status", [Status.SKIPPED, Status.FAILED])
def test_a_skip_or_a_failure_ends_a_poll_with_its_reason(gateway, waiting_for, status):
    uid = queued(gateway.store)
    poll = waiting_for(gateway, path(uid, "report"), params=LONG)
    end_without_report(gateway.store, status, "No lungs.")
    answer = poll.result()
    assert (answer.status_code, answer.headers["content-type"]) == (422, "application/problem+json")
    assert (answer.json()["study_status"], answer.json()["reason"]) == (status, "No lungs.")
    assert gateway.http.get(path(uid, "report.pdf")).status_code == 422


def test_a_poll_may_begin_before_the_study_arrives(any_gateway, waiting_for):
    uid = generate_uid()
    poll = waiting_for(any_gateway, path(uid, "report"), params=LONG)
    reported(any_gateway.store, StudyInstanceUID=uid)
    assert poll.result().json()["study_instance_uid"] == uid


def test_a_poll_with_an_etag_waits_for_the_next_version(gateway, waiting_for):
    uid = reported(gateway.store)
    known = {"If-None-Match": gateway.http.get(path(uid, "report")).headers["etag"]}
    assert gateway.http.get(path(uid, "report"), headers=known).status_code == 304
    poll = waiting_for(gateway, path(uid, "report"), params=LONG, headers=known)
    stores.sign_report(gateway.store, uid)
    assert poll.result().json()["status"] == "verified"
    assert gateway.http.get(path(uid, "report?version=1")).json()["status"] == "preliminary"
    assert gateway.http.get(path(uid, "report?version=3")).status_code == 404


def test_a_rerun_serves_the_last_report_and_says_so(gateway):
    uid = reported(gateway.store)
    known = {"If-None-Match": gateway.http.get(path(uid, "report")).headers["etag"]}
    gateway.http.post(path(uid, "retry"))
    during = gateway.http.get(path(uid, "report"), headers=known, params=LONG).json()
    assert (during["version"], during["update_pending"]) == (1, True)
    assert gateway.http.get(path(uid, "report?version=2")).status_code == 202
    stores.age(gateway.store, uid, stores.QUIET_S)
    end_without_report(gateway.store, reason="It broke.")
    after = gateway.http.get(path(uid, "report")).json()
    assert (after["update_pending"], after["update_error"]) == (False, "It broke.")


def test_waiting_clients_hold_no_thread_and_no_connection(gateway):
    uid, clients = queued(gateway.store), 200
    pool = gateway.context.store.engine.pool

    async def poll_together() -> list[httpx.Response]:
        options = {"base_url": gateway.url, "timeout": 120, "trust_env": False, "verify": False}
        async with httpx.AsyncClient(limits=httpx.Limits(), **options) as client:
            client.headers["Authorization"] = f"Bearer {TOKEN}"
            polls = (client.get(path(uid, "report"), params=LONG) for _ in range(clients))
            return await asyncio.gather(*polls)

    with ThreadPoolExecutor(1) as background:
        answers = background.submit(asyncio.run, poll_together())
        wait_until(lambda: len(gateway.context.waiting) == clients and not pool.checkedout())
        assert threading.active_count() < clients / 2
        assert gateway.http.get("/api/v1/studies").status_code == 200
        stores.finish_job(gateway.store, stores.start_job(gateway.store))
        assert {answer.status_code for answer in answers.result()} == {200}
    assert not len(gateway.context.waiting)


def test_clients_that_wake_together_each_get_their_own_answer(gateway):
    uid, feed = generate_uid(), "/api/v1/changes"
    north, south = (gateway.as_role("reader", site=site) for site in ("north", "south"))
    with ThreadPoolExecutor() as pool:
        own, foreign, northern, southern = (
            pool.submit(client.get, address, params=LONG)
            for address in (path(uid, "report"), feed)
            for client in (north, south)
        )
        wait_until(lambda: len(gateway.context.waiting) == 4)
        reported(gateway.store, "north", StudyInstanceUID=uid)
        assert own.result().status_code == 200
        assert [each["site"] for each in northern.result().json()["items"]] == ["north"]
        gateway.http.delete(path(uid))
        reported(gateway.store, "south", StudyInstanceUID=uid, PatientID="southerner")
        assert foreign.result().json()["patient"]["id"] == "southerner"
        assert [each["site"] for each in southern.result().json()["items"]] == ["south"]


def test_a_token_revoked_during_a_poll_gets_nothing(gateway, waiting_for):
    uid, client = queued(gateway.store), gateway.as_role("reader", name="leaver")
    poll = waiting_for(gateway, path(uid, "report"), client, params=LONG)
    revoke_token(gateway.store, "leaver")
    stores.finish_job(gateway.store, stores.start_job(gateway.store))
    assert poll.result().status_code == 401


def test_stopping_answers_those_who_wait(tmp_path, waiting_for):
    with Gateway(tmp_path) as gateway:
        poll = waiting_for(gateway, path(queued(gateway.store), "report"), params=LONG)
        gateway.server.should_exit = True
        assert poll.result().status_code == 202


def test_each_form_of_each_version_can_be_downloaded(gateway):
    uid = reported(gateway.store, forms=True)
    stores.sign_report(gateway.store, uid)

    def dicom(name: str) -> pydicom.Dataset:
        answer = gateway.http.get(path(uid, name)).raise_for_status()
        assert answer.headers["content-type"] == "application/dicom"
        return pydicom.dcmread(BytesIO(answer.content))

    assert dicom("sr.dcm").VerificationFlag == "VERIFIED"
    assert dicom("sr.dcm?version=1").VerificationFlag == "UNVERIFIED"
    assert (dicom("seg.dcm").Modality, dicom("seg.dcm").StudyInstanceUID) == ("SEG", uid)
    pdf = gateway.http.get(path(uid, "report.pdf"))
    assert pdf.content.startswith(b"%PDF")
    assert gateway.http.get(path(uid, "report.hl7")).content.startswith(b"MSH|^~\\&|LOBEWISE|")
    for version, status in [(1, "preliminary"), (2, "final")]:
        bundle = gateway.http.get(path(uid, f"report.fhir.json?version={version}"))
        assert bundle.headers["content-type"] == "application/fhir+json"
        assert bundle.json()["entry"][0]["resource"]["status"] == status
    assert pdf.headers["content-disposition"] == f'attachment; filename="{uid}-v2-report.pdf"'
    assert (
        gateway.http.get(path(uid, "features.csv")).headers["content-type"].startswith("text/csv")
    )


def test_the_feed_holds_every_version_skip_and_failure_in_order(any_gateway, waiting_for):
    store, http = any_gateway.store, any_gateway.http
    first, second = reported(store), queued(store)
    end_without_report(store, Status.SKIPPED, "No lungs.")
    stores.sign_report(store, first)
    seen, cursor = [], {}
    while (page := http.get("/api/v1/changes", params=cursor | {"limit": 2}).json())["items"]:
        seen += [
            (each["study_instance_uid"], each["status"], each["version"]) for each in page["items"]
        ]
        cursor = {"since": page["next"]}
    assert seen == [(first, "reported", 1), (second, "skipped", None), (first, "reported", 2)]
    assert page["next"] == cursor["since"]

    poll = waiting_for(any_gateway, "/api/v1/changes", params=cursor | LONG)
    third = reported(store)
    assert [each["study_instance_uid"] for each in poll.result().json()["items"]] == [third]
