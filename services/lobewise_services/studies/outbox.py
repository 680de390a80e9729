"""Which destinations are owed a new report version. `delivery` takes it there."""

from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from lobewise_services.settings import Destination, Settings, WebhookDestination
from lobewise_services.store.journal import record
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


def supersede(session: Session, study: Study, destination: Destination) -> None:
    signed = select(ReportVersion.version).filter_by(study_id=study.id, verified=True)
    session.execute(
        update(Delivery)
        .filter_by(study_id=study.id, destination=destination.name)
        .where(Delivery.state.in_([DeliveryState.PENDING, DeliveryState.FAILED]))
        .where(Delivery.version.not_in(signed))
        .values(state=DeliveryState.SUPERSEDED)
    )
