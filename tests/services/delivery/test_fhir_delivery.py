"""A FHIR server that stores, refuses, is away or answers nonsense."""

import json
from urllib.parse import parse_qs

import pytest

from tests.support.environment import free_port
from tests.support.peers import http_receiver
from tests.support.records import resources
from tests.support.stores import set_signs, sign_report


def response(*statuses, kind="transaction-response"):
    entries = [{"response": {"status": status}} for status in statuses]
    return 200, json.dumps({"resourceType": "Bundle", "type": kind, "entry": entries}).encode()


@pytest.fixture
def server():
    """It keeps the latest of each resource in `.stored`."""

    def transact(body):
        entries = json.loads(body)["entry"]
        web.stored |= {entry["request"]["url"]: entry["resource"] for entry in entries}
        return response(*["201 Created"] * len(entries))

    with http_receiver() as web:
        web.stored, web.answer = {}, transact
        web.destination = {"kind": "fhir", "name": "ehr", "site": "*", "url": web.url}
        yield web


def statuses(server) -> dict[str, set[str]]:
    """Of all that the server holds, by patient ID."""
    found = {}
    for resource in server.stored.values():
        if subject := resource.get("subject"):
            patient = server.stored[subject["reference"].replace("urn:uuid:", "Patient/")]
            found.setdefault(patient["identifier"][0]["value"], set()).add(resource["status"])
    return found


def test_one_result_is_updated_and_nothing_stays_under_the_wrong_patient(sending, server):
    study = sending(server.destination | {"authorization": "Bearer key"})
    steps = [
        (lambda *_: None, "preliminary"),
        (sign_report, "final"),
        (lambda *at: set_signs(*at, halo=True), "preliminary"),
        (sign_report, "corrected"),
    ]
    for step, status in steps:
        step(study.store, study.uid)
        assert study.deliver().state == "delivered"
        assert statuses(server) == {"1,2|3": {status}}
    study.correct(PatientID="right")
    study.deliver()
    assert statuses(server) == {"1,2|3": {"entered-in-error"}, "right": {"preliminary"}}
    sign_report(study.store, study.uid)
    study.deliver()
    assert statuses(server)["right"] == {"final"}
    assert {headers["Authorization"] for headers, _ in server.requests} == {"Bearer key"}


def test_the_servers_own_patient_is_used_only_for_a_real_id_of_a_known_issuer(sending, server):
    study = sending(server.destination | {"patient_systems": {"North": "urn:oid:1.2.3"}})

    def request():
        study.deliver()
        bundle = json.loads(server.requests[-1][1])
        [patient] = resources(bundle, "Patient")
        return next(each["request"] for each in bundle["entry"] if each["resource"] is patient)

    found = request()
    assert (found["method"], found["url"]) == ("POST", "Patient")
    assert parse_qs(found["ifNoneExist"]) == {"identifier": [r"urn:oid:1.2.3|1\,2\|3"]}
    study.correct(PatientID="4", IssuerOfPatientID="South")
    assert request()["method"] == "PUT"


def test_a_placeholder_is_never_looked_up(sending, server):
    destination = server.destination | {"patient_systems": {"North": "urn:oid:1.2.3"}}
    assert sending(destination, "ANON").deliver().state == "delivered"
    assert b"ifNoneExist" not in server.requests[0][1]


def test_only_a_transaction_response_for_every_resource_counts(sending, server):
    study, transact = sending(server.destination), server.answer
    nonsense = "the answer is no FHIR transaction response"
    answers = [
        ((422, b'{"resourceType": "OperationOutcome"}'), "HTTP status 422"),
        ((200, b'{"resourceType": "OperationOutcome"}'), nonsense),
        ((200, b"<html>Sign in</html>"), nonsense),
        ((204, b""), nonsense),
        ((200, b"[\xff]"), nonsense),
        ((200, b"[1]"), nonsense),
        (response(201), nonsense),
        (lambda body: (201, body), nonsense),  # Stored as a document, at the wrong address.
        (response("200", "409 Conflict"), "only 1 of 20 resources were stored"),
    ]
    for server.answer, error in answers:
        delivery = study.deliver()
        assert (delivery.state, delivery.error) == ("pending", error)
    server.answer = transact
    assert study.deliver().state == "delivered"
    assert len({body for _, body in server.requests}) == 1


def test_a_server_that_is_away_is_tried_again(sending, server):
    delivery = sending(server.destination | {"url": f"http://127.0.0.1:{free_port()}"}).deliver()
    assert (delivery.state, delivery.error) == ("pending", "no answer (ConnectError)")
