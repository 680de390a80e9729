"""Take what is due to one destination. Each destination has its own thread for this."""

import logging

from sqlalchemy.exc import SQLAlchemyError

from lobewise.forms.registry import SENT
from lobewise_services.delivery.queue import has_masks, next_due, record_attempt
from lobewise_services.delivery.records import send_record
from lobewise_services.delivery.transports import (
    DeliveryError,
    send_by_cstore,
    send_by_stow,
    send_by_webhook,
)
from lobewise_services.errors import NotFoundError
from lobewise_services.settings import (
    Destination,
    RecordDestination,
    StowDestination,
    WebhookDestination,
)
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version
from lobewise_services.store.tables import Delivery, Study
from lobewise_services.studies.forms import form_path
from lobewise_services.studies.overlay import series_paths

log = logging.getLogger("lobewise.delivery")


def deliver_due(store: Store, destination: Destination) -> None:
    """Stop at the first failure, so that a dead destination is not tried once for each study."""
    while True:
        with store.read() as session:
            due = next_due(session, store.settings, destination)
        if due is None or not attempt(store, destination, *due):
            return


def attempt(store: Store, destination: Destination, delivery: Delivery, study: Study) -> bool:
    if destination not in store.settings.destinations_of(study.site):
        record_attempt(store, delivery, "the destination now belongs to another site", final=True)
        return False
    about = {"destination": destination.name, "study": study.id, "version": delivery.version}
    error = None
    try:
        send(store, destination, delivery, study)
        log.info("delivered", extra=about)
    except SQLAlchemyError:
        raise
    except (DeliveryError, NotFoundError) as failure:
        error = str(failure)
        log.warning("not delivered", extra={**about, "why": error})
    except Exception as failure:
        error = f"it could not be sent ({type(failure).__name__}); see the log"
        log.exception("not delivered", extra=about)
    record_attempt(store, delivery, error)
    return error is None


def send(store: Store, destination: Destination, delivery: Delivery, study: Study) -> None:
    if isinstance(destination, RecordDestination):
        send_record(store, destination, delivery, study)
        return
    with store.read() as session:
        version = find_version(session, study, delivery.version)
        masks_are_there = has_masks(session, delivery, version.analysis)
    if isinstance(destination, WebhookDestination):
        send_by_webhook(destination, delivery.id, version.body)
        return
    wanted = [
        form
        for name, form in SENT.items()
        if name in destination.forms and (form.draw or not masks_are_there)
    ]
    files = [
        form_path(store, study.uid, f.file, version.version) for f in wanted if not f.draw_series
    ]
    try:
        for draw in (form.draw_series for form in wanted if form.draw_series):
            files += series_paths(store, study, version.analysis, draw)
    finally:  # Images that can no longer be drawn must not hold back the report.
        if files and isinstance(destination, StowDestination):
            send_by_stow(destination, files)
        elif files and not isinstance(destination, StowDestination):
            send_by_cstore(destination, store.settings.ae_title, files)
