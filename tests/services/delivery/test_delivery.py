import hmac
import json
import socket
import threading
from contextlib import contextmanager
from datetime import timedelta
from email import message_from_bytes
from io import BytesIO

import pytest
from pydicom import dcmread
from pydicom import uid as uids
from pynetdicom import build_context
from sqlalchemy import update

from lobewise_services.delivery.courier import deliver_due
from lobewise_services.delivery.queue import fail_unconfigured, replay
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.intake.transfer import Sender
from lobewise_services.scheduler.role import run_scheduler
from lobewise_services.settings import Settings
from lobewise_services.store.tables import Delivery, Event, Series, Status, now
from lobewise_services.studies.forms import form_path
from lobewise_services.tls import server_context
from tests.support.environment import wait_until
from tests.support.peers import Pacs, http_receiver, make_certificate
from tests.support.stores import (
    QUIET_S,
    SETTLE_S,
    age,
    new_series,
    receive,
    report_of,
    reported,
    rows,
    set_signs,
    sign_report,
)

SECRET = "sixteen characters or more"
ALL_FORMS = ["SEG", "SR", "DOC"]


@pytest.fixture
def pacs():
    with Pacs() as running:
        yield running


@pytest.fixture
def web():
    with http_receiver() as server:
        yield server


def webhook(web, name="hook", site="*") -> dict:
    return {"kind": "webhook", "name": name, "site": site, "url": web.url, "secret": SECRET}


def deliver(store, uid) -> list[Delivery]:
    for destination in store.settings.destinations:
        deliver_due(store, destination)
    return rows(store, Delivery, uid)


def states(store, uid) -> list[str]:
    return [delivery.state for delivery in deliver(store, uid)]


def settled(store) -> str:
    uid = reported(store, forms=True)
    age(store, uid, QUIET_S)
    return uid


def make_due(store, **more) -> None:
    with store.write() as session:
        session.execute(update(Delivery).values(due_at=now(), **more))


def test_a_pacs_waits_out_the_quiet_period_and_a_webhook_does_not(
    make_store, database_url, pacs, web
):
    store = make_store(database_url=database_url, destinations=[pacs.destination(), webhook(web)])
    uid = reported(store, forms=True)
    assert states(store, uid) == ["pending", "delivered"]
    age(store, uid, QUIET_S)
    assert states(store, uid) == ["delivered", "delivered"]
    assert pacs.modalities(uid) == ALL_FORMS


def test_a_version_replaced_in_time_never_reaches_the_pacs(make_store, pacs):
    store, series = make_store(destinations=[pacs.destination()]), new_series(20)
    uid = reported(store, series[:15], forms=True)
    reported(store, series[15:], forms=True)
    age(store, uid, QUIET_S)
    assert states(store, uid) == ["superseded", "delivered"]
    assert pacs.modalities(uid) == ALL_FORMS
    with pytest.raises(ConflictError):
        replay(store, rows(store, Delivery, uid)[0].id, "operator")


def test_a_replacement_names_what_the_pacs_already_has(make_store, pacs):
    store = make_store(destinations=[pacs.destination()])
    uid = settled(store)
    deliver(store, uid)
    set_signs(store, uid, halo=True)
    assert states(store, uid) == ["delivered", "pending"]
    sign_report(store, uid)
    assert states(store, uid) == ["delivered", "superseded", "delivered"]
    assert pacs.modalities(uid) == [*ALL_FORMS, "SR", "DOC"]
    first, signed = (each for each in pacs.received if each.Modality == "SR")
    named = [each.value for each in signed.iterall() if each.keyword == "ReferencedSOPInstanceUID"]
    assert first.SOPInstanceUID in named
    assert signed.VerificationFlag == "VERIFIED"


def test_a_signed_version_is_always_sent_and_in_its_turn(make_store, pacs):
    store = make_store(destinations=[pacs.destination(forms=["sr"])])
    uid = settled(store)
    sign_report(store, uid)
    set_signs(store, uid, halo=True)
    pacs.status = 0xA700
    make_due(store)
    deliver(store, uid)
    pacs.status = 0
    assert states(store, uid) == ["superseded", "pending", "pending"]
    make_due(store)
    deliver(store, uid)
    assert [each.VerificationFlag for each in pacs.received] == ["VERIFIED", "UNVERIFIED"]


def test_our_own_results_routed_back_cause_no_loop(make_store, pacs):
    store = make_store(destinations=[pacs.destination()])
    uid = settled(store)
    deliver(store, uid)
    receive(
        store, [form_path(store, uid, n).read_bytes() for n in ("seg.dcm", "sr.dcm", "pdf.dcm")]
    )
    assert age(store, uid, SETTLE_S).status is Status.REPORTED
    assert age(store, uid, QUIET_S).version == 1
    assert states(store, uid) == ["delivered"]
    assert sum("Lobewise" in series.reason for series in rows(store, Series, uid)) == 3


def test_results_go_only_to_the_sending_sites_destinations(make_store, web):
    store = make_store(destinations=[webhook(web, site, site) for site in ("north", "south")])
    uid = reported(store, sender=Sender("PACS", "north"))
    assert [delivery.destination for delivery in deliver(store, uid)] == ["north"]
    stray = reported(store)
    assert deliver(store, stray) == []
    assert rows(store, Event, stray)[-1].detail == "No destination serves the site PACS."
    assert len(web.requests) == 1


def test_a_change_of_configuration_fails_deliveries_visibly(make_store, web):
    before = make_store(destinations=[webhook(web, "moved"), webhook(web, "removed")])
    uid = reported(before)
    after = make_store(destinations=[webhook(web, "moved", "another site")])
    fail_unconfigured(after)
    assert states(after, uid) == ["failed", "failed"]
    assert not web.requests


def test_tries_back_off_then_fail_and_can_be_replayed(make_store, web):
    store = make_store(destinations=[webhook(web)], delivery_backoff_s=100)
    uid, web.answer = reported(store), (500, b"")
    for least_s, most_s in [(0, 100), (100, 200), (200, 400), (400, 600), (400, 600)]:
        make_due(store)
        (delivery,) = deliver(store, uid)
        assert least_s < (delivery.due_at - now()).total_seconds() <= most_s
    assert deliver(store, uid)[0].attempts == len(web.requests) == 5
    make_due(store, created_at=now() - timedelta(hours=73))
    (delivery,) = deliver(store, uid)
    assert (delivery.state, delivery.error) == ("failed", "HTTP status 500")
    web.answer = (204, b"")
    replay(store, delivery.id, "operator")
    assert states(store, uid) == ["delivered"]
    with pytest.raises(NotFoundError):
        replay(store, delivery.id + 1, "operator")


def test_a_replay_sends_every_form_again(make_store, pacs):
    store = make_store(destinations=[pacs.destination()])
    uid = settled(store)
    replay(store, deliver(store, uid)[0].id, "operator")
    deliver(store, uid)
    assert pacs.modalities(uid) == ALL_FORMS * 2


def test_the_webhook_is_the_report_signed_with_its_time(make_store, web):
    store = make_store(destinations=[webhook(web)])
    uid = reported(store)
    deliver(store, uid)
    ((headers, body),) = web.requests
    signed = headers["Lobewise-Timestamp"].encode() + b"." + body
    expected = hmac.digest(SECRET.encode(), signed, "sha256").hex()
    assert headers["Lobewise-Signature"] == f"sha256={expected}"
    assert json.loads(body) == report_of(store, uid).model_dump(mode="json")


def test_a_redirect_is_not_followed(make_store, web):
    store, web.answer = make_store(destinations=[webhook(web)]), (307, b"")
    assert states(store, reported(store)) == ["pending"]
    assert len(web.requests) == 1


def test_stow_sends_every_form_and_minds_a_partial_failure(make_store, web):
    stow = {"kind": "stow", "name": "archive", "site": "*", "url": web.url}
    store = make_store(destinations=[stow | {"authorization": "Bearer key"}])
    uid = settled(store)
    web.answer = (202, json.dumps({"00081198": {"vr": "SQ", "Value": [{}]}}).encode())
    assert deliver(store, uid)[0].error == "1 of 3 objects were refused"
    web.answer = (200, b"<html>Sign in</html>")
    make_due(store)
    assert "a web page" in deliver(store, uid)[0].error
    web.answer = (202, b"{}")
    make_due(store)
    assert states(store, uid) == ["delivered"]
    headers, body = web.requests[-1]
    message = message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
    parts = [dcmread(BytesIO(part.get_payload(decode=True))) for part in message.get_payload()]
    assert [part.Modality for part in parts] == ALL_FORMS
    assert headers["Authorization"] == "Bearer key"


def test_a_pacs_without_seg_or_explicit_vr_still_gets_the_rest(make_store):
    classes = (uids.Comprehensive3DSRStorage, uids.EncapsulatedPDFStorage)
    with Pacs([build_context(each, uids.ImplicitVRLittleEndian) for each in classes]) as pacs:
        store = make_store(destinations=[pacs.destination()])
        uid = settled(store)
        assert deliver(store, uid)[0].error == "Segmentation Storage is not accepted"
        assert pacs.modalities(uid) == ["SR", "DOC"]


def test_tls_checks_the_pacs_and_shows_our_certificate(make_store, tmp_path):
    (ours, our_key), (theirs, their_key) = (make_certificate(tmp_path, n) for n in ("a", "b"))
    their_settings = Settings(
        dicom_tls_cert_file=theirs, dicom_tls_key_file=their_key, dicom_tls_client_ca_file=ours
    )
    identity = {"cert_file": ours, "key_file": our_key}
    with Pacs(ssl_context=server_context(their_settings)) as pacs:
        destinations = [
            pacs.destination("right", tls={"ca_file": theirs, **identity}),
            pacs.destination("distrusted", tls={"ca_file": ours, **identity}),
        ]
        store = make_store(destinations=destinations)
        assert states(store, settled(store)) == ["delivered", "pending"]


@contextmanager
def scheduling(store):
    stop = threading.Event()
    thread = threading.Thread(target=run_scheduler, args=(store, stop))
    thread.start()
    yield
    stop.set()
    thread.join()


def test_a_destination_that_hangs_holds_up_no_other(make_store, web):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        hanging = webhook(web, "hanging") | {"url": url, "timeout_s": 600}
        store = make_store(destinations=[hanging, webhook(web)])
        studies = [reported(store) for _ in range(3)]
        with scheduling(store):
            wait_until(lambda: len(web.requests) == 3)
            assert [rows(store, Delivery, uid)[0].attempts for uid in studies] == [0, 0, 0]
