"""One try at one destination: C-STORE, STOW-RS, a FHIR transaction or a signed webhook."""

import hmac
import json
import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

import httpx
from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, evt
from pynetdicom.status import code_to_category

from lobewise_services.settings import (
    DicomDestination,
    FhirDestination,
    StowDestination,
    Trust,
    WebhookDestination,
)
from lobewise_services.tls import client_context

DUPLICATE_SOP_INSTANCE = 0x0111  # PS3.7 annex C


class DeliveryError(Exception):
    """The destination did not take it. The message is ours, and is shown to operators."""


class UnreachableError(DeliveryError):
    """Nothing was sent."""


def send_by_cstore(destination: DicomDestination, ae_title: str, files: Sequence[Path]) -> None:
    datasets = [dcmread(file) for file in files]
    entity = AE(ae_title)
    entity.connection_timeout = entity.acse_timeout = destination.timeout_s
    entity.dimse_timeout = entity.network_timeout = destination.timeout_s
    for sop_class in dict.fromkeys(dataset.SOPClassUID for dataset in datasets):
        # Every PACS takes implicit VR, and pynetdicom converts to it when that is all there is.
        for syntax in (ExplicitVRLittleEndian, ImplicitVRLittleEndian):
            entity.add_requested_context(sop_class, syntax)

    def tune(event: evt.Event) -> None:
        # Once connected, pynetdicom drops its timeout, and a stalled peer would hold it for ever.
        disable_nagle(event.assoc).settimeout(destination.timeout_s)

    association = entity.associate(
        destination.host,
        destination.port,
        ae_title=destination.ae_title,
        tls_args=(client_context(destination.tls), destination.host) if destination.tls else None,
        evt_handlers=[(evt.EVT_CONN_OPEN, tune)],
    )
    if not association.is_established:
        refused = association.is_rejected or association.rejected_contexts
        raise DeliveryError("the association was refused" if refused else "no connection")
    reserve_responses(association)
    try:
        # A PACS that refuses one kind of object should still get the others.
        problems = [problem for each in datasets if (problem := store_one(association, each))]
    finally:
        association.release()
    if problems:
        raise DeliveryError("; ".join(dict.fromkeys(problems)))


def disable_nagle(association: Any) -> socket.socket:
    """Turn off Nagle's algorithm, which costs some 40 ms an instance, and return the socket."""
    connection = association.dul.socket.socket
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def reserve_responses(association: Any) -> None:
    """Leave each answer for the request that waits for it, on an association that only sends.

    pynetdicom pauses its reactor during a request, but a reactor that has just been woken still
    looks paused. On a busy machine it then takes the answer and drops it, and the sender times out
    and aborts. Only the reactor reads without blocking.
    """
    read = association.dimse.get_msg
    association.dimse.get_msg = lambda block=False: read(block) if block else (None, None)


def store_one(association: Any, dataset: Any) -> str | None:
    kind = dataset.SOPClassUID.name
    if all(each.abstract_syntax != dataset.SOPClassUID for each in association.accepted_contexts):
        return f"{kind} is not accepted"
    answer = association.send_c_store(dataset) if association.is_established else {}
    if (status := answer.get("Status")) is None:
        return f"{kind} got no answer"
    # A duplicate is there from an earlier try, whose answer was lost.
    if code_to_category(status) in ("Success", "Warning") or status == DUPLICATE_SOP_INSTANCE:
        return None
    return f"{kind} got status {status:04X}"


def multipart(files: Sequence[Path]) -> tuple[dict[str, str], Iterator[bytes]]:
    """The headers and the body of a STOW-RS request."""
    boundary = uuid4().hex
    headers = {
        "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
        "Accept": "application/dicom+json",
    }

    def parts() -> Iterator[bytes]:
        for file in files:
            yield f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
            yield file.read_bytes()
            yield b"\r\n"
        yield f"--{boundary}--\r\n".encode()

    return headers, parts()


def send_by_stow(destination: StowDestination, files: Sequence[Path]) -> None:
    headers, body = multipart(files)
    answer = post(destination, headers | authorization(destination), b"".join(body))
    if b"<html" in answer.content[:1000].lower():
        raise DeliveryError("the answer is a web page, as for signing in, and not from STOW-RS")
    # PS3.18 10.5.3: 202 stands for warnings as well as for failures of some instances.
    if answer.status_code == httpx.codes.ACCEPTED and "00081198" in answer.text:
        failed = answer.json().get("00081198", {}).get("Value")
        if failed:
            raise DeliveryError(f"{len(failed)} of {len(files)} objects were refused")


def send_by_fhir(destination: FhirDestination, bundle: bytes) -> None:
    """Only the server's word on every resource counts: a sign-in page also comes with a 200."""
    headers = {
        "Content-Type": "application/fhir+json; charset=utf-8",
        "Accept": "application/fhir+json",
        "Prefer": "return=minimal",
    }
    answer = post(destination, headers | authorization(destination), bundle)
    sent = len(json.loads(bundle)["entry"])
    try:
        content = answer.json()
        stored = sum(each["response"]["status"].startswith("2") for each in content["entry"])
        is_response = content["type"] == "transaction-response"
    except (ValueError, LookupError, TypeError, AttributeError):
        is_response = False
    if not is_response:
        raise DeliveryError("the answer is no FHIR transaction response")
    if stored != sent:
        raise DeliveryError(f"only {stored} of {sent} resources were stored")


def authorization(destination: StowDestination | FhirDestination) -> dict[str, str]:
    secret = destination.authorization
    return {"Authorization": secret.get_secret_value()} if secret else {}


def send_by_webhook(destination: WebhookDestination, delivery_id: int, report: str) -> None:
    """The time is signed with the body, so that a receiver can turn away a replayed request."""
    timestamp, body = str(int(time.time())), report.encode()
    key = destination.secret.get_secret_value().encode()
    signature = hmac.new(key, f"{timestamp}.".encode() + body, "sha256").hexdigest()
    headers = {
        "Content-Type": "application/json",
        "Lobewise-Delivery": str(delivery_id),
        "Lobewise-Timestamp": timestamp,
        "Lobewise-Signature": f"sha256={signature}",
    }
    post(destination, headers, body)


def post(
    destination: StowDestination | FhirDestination | WebhookDestination,
    headers: dict[str, str],
    body: bytes,
) -> httpx.Response:
    """Redirects and the environment's proxies are not followed: results go where configured."""
    try:
        answer = httpx.post(
            str(destination.url),
            headers=headers,
            content=body,
            timeout=destination.timeout_s,
            verify=client_context(destination.tls or Trust()),
            trust_env=False,
        )
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise UnreachableError(f"no answer ({type(error).__name__})") from error
    except httpx.HTTPError as error:
        raise DeliveryError(f"no answer ({type(error).__name__})") from error
    if not answer.is_success:
        raise DeliveryError(f"HTTP status {answer.status_code}")
    return answer
