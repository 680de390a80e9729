"""Removing images once their time is up."""

from contextlib import suppress
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import ColumnElement, and_, delete, exists, select, update

from lobewise_services.store.database import Store
from lobewise_services.store.files import remove_folder
from lobewise_services.store.journal import record
from lobewise_services.store.tables import (
    Delivery,
    DeliveryState,
    Instance,
    Series,
    Status,
    Study,
    now,
)

RETENTION_BATCH = 200


def has_expired(store: Store) -> ColumnElement[bool]:
    unsent = Delivery.state.in_([DeliveryState.PENDING, DeliveryState.FAILED])
    return and_(
        Study.images_removed_at.is_(None),
        Study.last_received_at < now() - timedelta(days=store.settings.retention_days),
        Study.status.in_([Status.REPORTED, Status.SKIPPED]),
        ~Study.held,
        ~exists().where(Delivery.study_id == Study.id, unsent),
    )


def apply_retention(store: Store) -> None:
    """Remove old images, unless the study is unprocessed, failed, undelivered or unsettled."""
    with store.read() as session:
        ids = session.scalars(select(Study.id).where(has_expired(store)).limit(RETENTION_BATCH))
        expired = list(ids)
    for study_id in expired:
        remove_images(store, study_id)


def remove_images(store: Store, study_id: int) -> None:
    trash = store.spool / uuid4().hex
    with store.write() as session:
        query = select(Study).where(Study.id == study_id, has_expired(store))
        if (study := session.scalar(query.with_for_update())) is None:
            return
        study.images_removed_at = now()
        session.execute(delete(Instance).filter_by(study_id=study_id))
        session.execute(
            update(Series).filter_by(study_id=study_id).values(fingerprint="", rank=None)
        )
        record(session, study, "retention", "The images were removed. Reports and features stay.")
        # Moved while the study is locked, so that no new instance can land among them.
        folder = store.folder(study.folder)
        trash.mkdir()
        instances = [folder.images, folder.replaced, folder.aside, folder.all_held]
        for number, path in enumerate([*instances, *folder.views()]):
            with suppress(FileNotFoundError):
                path.rename(trash / str(number))
    remove_folder(trash)
