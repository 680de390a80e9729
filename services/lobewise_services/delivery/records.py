"""Sending a version to a record system, which keeps one result for a study and updates it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.forms import fhir, hl7
from lobewise.forms.filing import filing_id
from lobewise.report.model import Report
from lobewise.volume.header import PatientStudy
from lobewise_services.delivery.mllp import send_by_mllp
from lobewise_services.delivery.transports import DeliveryError, UnreachableError, send_by_fhir
from lobewise_services.settings import FhirDestination, Hl7Destination, RecordDestination
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import Delivery, Study
from lobewise_services.studies.details import real_id
from lobewise_services.studies.forms import form_path


@dataclass(frozen=True)
class Protocol:
    """`send` takes a message, and the report that it is about."""

    form: str
    withdrawal: Callable[[Report, datetime], bytes]
    send: Callable[[bytes, Report], None]


def protocol_of(destination: RecordDestination) -> Protocol:
    if isinstance(destination, FhirDestination):
        return Protocol("report.fhir.json", fhir.render_withdrawal, partial(send_fhir, destination))
    return Protocol("report.hl7", hl7.render_withdrawal, partial(send_hl7, destination))


def send_hl7(destination: Hl7Destination, message: bytes, _: Report) -> None:
    to = (destination.receiving_application, destination.receiving_facility)
    addressed = hl7.addressed(message, destination.sending_facility, to, destination.pdf)
    send_by_mllp(destination, addressed)


def send_fhir(destination: FhirDestination, bundle: bytes, report: Report) -> None:
    """A placeholder for an ID is never looked up, since it could match anyone."""
    system = destination.patient_systems.get(report.patient.issuer or "")
    if system and real_id(PatientStudy(patient_id=report.patient.id or "")):
        bundle = fhir.with_servers_patient(bundle, system)
    send_by_fhir(destination, bundle)


def send_record(
    store: Store, destination: RecordDestination, delivery: Delivery, study: Study
) -> None:
    """First take back what is filed under former details. A refusal of that delays nothing."""
    protocol, refusal = protocol_of(destination), None
    with store.read() as session:
        report = read_report(find_version(session, study, delivery.version))
        former = misfiled(session, study, delivery, report)
    for earlier, arrived in former:
        try:
            protocol.send(protocol.withdrawal(earlier, report.created_at), earlier)
        except UnreachableError:
            raise
        except DeliveryError as error:
            if arrived:  # Else it may be refused for the good reason that nothing is there.
                refusal = f"version {earlier.version}, under former details, still stands: {error}"
    protocol.send(form_path(store, study.uid, protocol.form, report.version).read_bytes(), report)
    if refusal:
        raise DeliveryError(refusal)


def misfiled(
    session: Session, study: Study, delivery: Delivery, report: Report
) -> list[tuple[Report, bool]]:
    """What this version will not replace there, and whether that is known to have arrived.

    The last one delivered has dealt with all before it. Any tried since may have lost its answer.
    """
    earlier = (
        select(Delivery)
        .filter_by(study_id=study.id, destination=delivery.destination)
        .where(Delivery.version < delivery.version)
        .where((Delivery.attempts > 0) | Delivery.delivered_at.is_not(None))
        .order_by(Delivery.version.desc())
    )
    found = {}
    for each in session.scalars(earlier).all():
        sent = read_report(find_version(session, study, each.version))
        found[filing_id(sent)] = (sent, each.delivered_at is not None)
        if each.delivered_at:
            break
    found.pop(filing_id(report), None)
    return list(found.values())
