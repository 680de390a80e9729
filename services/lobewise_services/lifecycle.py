"""What every role's process does: wait for the database, repeat a chore, stop when told."""

import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from sqlalchemy.exc import OperationalError

from lobewise_services.settings import Settings
from lobewise_services.store import heartbeats
from lobewise_services.store.database import Store

log = logging.getLogger("lobewise")

PAUSE_AFTER_ERROR_S = 1.0


def process_name(role: str, number: int | str | None = None) -> str:
    return f"{role}-{os.getpid() if number is None else number}@{socket.gethostname()}"


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # From a thread, because the interrupted code may hold the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def open_store(settings: Settings) -> Store:
    """Roles start in any order, so a database that is not up yet is waited for."""
    while True:
        try:
            return Store(settings)
        except OperationalError as error:
            # The driver names the host and the user, and never the password.
            log.warning("waiting for the database", extra={"why": str(error.orig)})
            time.sleep(PAUSE_AFTER_ERROR_S)


def repeat(chore: Callable[[], object], every_s: float, stop: threading.Event) -> None:
    """Run a chore until stopped. A full disk or a lost database must not end a role."""
    while not stop.is_set():
        try:
            chore()
        except Exception:
            log.exception("a chore failed and will be tried again")
            stop.wait(PAUSE_AFTER_ERROR_S)
        stop.wait(every_s)


def beat_until(stop: threading.Event, store: Store, role: str) -> None:
    name = process_name(role)
    repeat(lambda: heartbeats.beat(store, name, role), heartbeats.INTERVAL_S, stop)
    heartbeats.leave(store, name)
