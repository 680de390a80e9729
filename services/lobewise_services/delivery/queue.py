"""Which report version is due at which destination, and what came of each try."""

from datetime import timedelta

from sqlalchemy import exists, select
from sqlalchemy.orm import Session, aliased

from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.settings import Destination, RecordDestination, Settings, WebhookDestination
from lobewise_services.store.database import Store
from lobewise_services.store.journal import count, record
from lobewise_services.store.studies import lock_study
from lobewise_services.store.tables import (
    PENDING,
    Delivery,
    DeliveryState,
    ReportVersion,
    Study,
    now,
)
from lobewise_services.studies.outbox import has_former_details

LONGEST_BACKOFF_S = 600


def next_due(
    session: Session, settings: Settings, destination: Destination
) -> tuple[Delivery, Study] | None:
    """The versions of one study go in order. Other studies do not wait for them."""
    earlier = aliased(Delivery)
    query = (
        select(Delivery, Study)
        .join(Study)
        .where(
            Delivery.state == DeliveryState.PENDING,
            Delivery.destination == destination.name,
            Delivery.due_at <= now(),
            ~exists().where(
                earlier.study_id == Delivery.study_id,
                earlier.destination == Delivery.destination,
                earlier.state == DeliveryState.PENDING,
                earlier.version < Delivery.version,
            ),
        )
    )
    if not isinstance(destination, WebhookDestination):
        # What a PACS has been sent cannot be taken back, so late slices get their chance first.
        quiet_since = now() - timedelta(seconds=settings.quiet_s)
        query = query.where(Study.status.not_in(PENDING), Study.last_received_at <= quiet_since)
    row = session.execute(query.order_by(Delivery.due_at).limit(1)).first()
    return (row[0], row[1]) if row else None


def has_masks(session: Session, delivery: Delivery, analysis: str) -> bool:
    """Whether an earlier version took the same masks there. A replay sends everything again."""
    same = select(ReportVersion.version).filter_by(study_id=delivery.study_id, analysis=analysis)
    sent = exists().where(
        Delivery.study_id == delivery.study_id,
        Delivery.destination == delivery.destination,
        Delivery.state == DeliveryState.DELIVERED,
        Delivery.version.in_(same),
    )
    return delivery.delivered_at is None and bool(session.scalar(select(sent)))


def record_attempt(store: Store, tried: Delivery, error: str | None, final: bool = False) -> None:
    settings = store.settings
    with store.write() as session:
        study = lock_study(session, tried.study_id)
        delivery = session.get(Delivery, tried.id)
        if study is None or delivery is None:
            return
        delivery.attempts += 1
        delivery.error = error
        what = f"Version {delivery.version} to {delivery.destination}"
        patience = timedelta(hours=settings.delivery_give_up_hours)
        if error is None:
            delivery.state, delivery.delivered_at = DeliveryState.DELIVERED, now()
            record(session, study, "delivered", f"{what}.")
            count(session, "deliveries:delivered")
        elif delivery.state is not DeliveryState.PENDING:
            return
        elif final or now() - delivery.created_at > patience:
            delivery.state = DeliveryState.FAILED
            record(session, study, "delivery_failed", f"{what}: {error}.")
            count(session, "deliveries:failed")
        else:
            wait_s = settings.delivery_backoff_s * 2 ** min(delivery.attempts - 1, 30)
            delivery.due_at = now() + timedelta(seconds=min(wait_s, LONGEST_BACKOFF_S))
            count(session, "deliveries:retried")


def fail_unconfigured(store: Store) -> None:
    """Deliveries to a destination that has left the configuration would wait unseen for ever."""
    names = [destination.name for destination in store.settings.destinations]
    orphans = select(Delivery).filter_by(state=DeliveryState.PENDING)
    with store.read() as session:
        deliveries = session.scalars(orphans.where(Delivery.destination.not_in(names))).all()
    for delivery in deliveries:
        record_attempt(store, delivery, "the destination is no longer configured", final=True)


def would_overwrite(session: Session, settings: Settings, delivery: Delivery) -> bool:
    """A record system keeps only what it was sent last."""
    records = [each.name for each in settings.destinations if isinstance(each, RecordDestination)]
    later = exists().where(
        Delivery.study_id == delivery.study_id,
        Delivery.destination == delivery.destination,
        Delivery.version > delivery.version,
    )
    return delivery.destination in records and bool(session.scalar(select(later)))


def replay(store: Store, delivery_id: int, actor: str) -> None:
    """Send a version to a destination again, or sooner than its next try."""
    with store.write() as session:
        study_id = session.scalar(select(Delivery.study_id).filter_by(id=delivery_id))
        if study_id is None or (study := lock_study(session, study_id)) is None:
            raise NotFoundError("there is no such delivery")
        delivery = session.get_one(Delivery, delivery_id)
        if has_former_details(study, delivery.version):
            raise ConflictError("this version has the patient's former details; replay a later one")
        if delivery.state is DeliveryState.SUPERSEDED:
            raise ConflictError("a later version has replaced this one; replay that")
        if would_overwrite(session, store.settings, delivery):
            raise ConflictError("this would overwrite a later version there; replay that")
        delivery.state, delivery.attempts, delivery.error = DeliveryState.PENDING, 0, None
        delivery.created_at = delivery.due_at = now()
        detail = f"Version {delivery.version} to {delivery.destination}."
        record(session, study, "replay", detail, actor)
