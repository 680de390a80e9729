"""Which destinations are owed a new report version. `delivery` takes it there."""

from collections import defaultdict
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from lobewise_services.settings import Destination, Settings, WebhookDestination
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_version
from lobewise_services.store.tables import (
    Delivery,
    DeliveryState,
    ReportVersion,
    Study,
    now,
)


def plan_deliveries(
    session: Session, settings: Settings, study: Study, version: ReportVersion
) -> None:
    """A webhook gets every version at once. A PACS gets none that is replaced before it goes."""
    if study.amendment or not study.deliver:
        return
    destinations = settings.destinations_of(study.site)
    if settings.destinations and not destinations and version.version == 1:
        record(session, study, "no_destination", f"No destination serves the site {study.site}.")
    for destination in destinations:
        due_at = now()
        if not isinstance(destination, WebhookDestination):
            supersede(session, study, destination)
            if version.author and not version.verified:  # The reader may not have finished.
                due_at += timedelta(seconds=settings.quiet_s)
        session.add(
            Delivery(
                study_id=study.id,
                version=version.version,
                destination=destination.name,
                due_at=due_at,
            )
        )


def withdraw_deliveries(session: Session, study: Study) -> None:
    """Nothing more goes out under details that have been corrected, not even what was signed."""
    unsent = Delivery.state.in_([DeliveryState.PENDING, DeliveryState.FAILED])
    own = update(Delivery).filter_by(study_id=study.id)
    session.execute(own.where(unsent).values(state=DeliveryState.SUPERSEDED))


def start_delivering(session: Session, settings: Settings, study: Study) -> None:
    """For a study whose results were not to be sent, beginning with its current version."""
    if not study.deliver:
        study.deliver = True
        if study.version:
            plan_deliveries(session, settings, study, find_version(session, study))


def has_former_details(study: Study, version: int) -> bool:
    return study.amendment is not None or version < study.details_version


def sent_under_former_details(session: Session, study: Study) -> str | None:
    """A sentence that names what went where."""
    query = select(Delivery).filter_by(study_id=study.id).where(Delivery.delivered_at.is_not(None))
    sent = defaultdict(list)
    for delivery in session.scalars(query.order_by(Delivery.version)):
        if has_former_details(study, delivery.version):
            sent[delivery.destination].append(str(delivery.version))
    places = [
        f"version{'s' * (len(versions) > 1)} {', '.join(versions)} to {name}"
        for name, versions in sorted(sent.items())
    ]
    return f"Already sent under the former details: {'; '.join(places)}." if places else None


def supersede(session: Session, study: Study, destination: Destination) -> None:
    signed = select(ReportVersion.version).filter_by(study_id=study.id, verified=True)
    session.execute(
        update(Delivery)
        .filter_by(study_id=study.id, destination=destination.name)
        .where(Delivery.state.in_([DeliveryState.PENDING, DeliveryState.FAILED]))
        .where(Delivery.version.not_in(signed))
        .values(state=DeliveryState.SUPERSEDED)
    )
