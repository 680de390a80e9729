"""One worker process: Celery's consumer on one thread, and a watch over it on another.

The pool is `solo`, and the supervisor restarts the process. Nothing forks, so CUDA is safe, and
models load before Celery starts, so its limit on a child's start-up never applies. `solo` has no
time limit of its own, which the watch supplies.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from kombu.exceptions import OperationalError as BrokerError
from sqlalchemy.exc import OperationalError, SQLAlchemyError

from lobewise_services.broker import QUEUE, call_workers
from lobewise_services.lifecycle import repeat
from lobewise_services.store import heartbeats
from lobewise_services.store.database import Store
from lobewise_services.studies import leases
from lobewise_services.studies.leases import Lease
from lobewise_worker.app import make_worker_app

log = logging.getLogger("lobewise.worker")

PING_EVERY_S = 2.0
UNANSWERED_WHEN_SILENT = 3
UNANSWERED_WHEN_DEAF = 10
OUTAGE_WAIT_S = 3.0
EXIT_RESTART = 1


@dataclass(frozen=True)
class Work:
    """What a worker does with a study that it has claimed, and on which device."""

    run: Callable[[Store, Lease], None]
    device: str


class Worker:
    def __init__(self, store: Store, name: str, work: Work, stop: threading.Event) -> None:
        self.store, self.name, self.work, self.stop = store, name, work, stop
        self.app = make_worker_app(store, self.drain)
        self.own_queue = f"{QUEUE}.{name}"
        self.job: tuple[Lease, float] | None = None
        self.consuming = False
        self.unanswered = 0
        self.status = 0
        self.consumer = threading.Thread(target=self.consume, daemon=True)
        self._claiming = threading.Lock()

    def run(self) -> int:
        """Work until stopped, and return an exit status. The caller must then end the process."""
        self.consumer.start()
        pings = (self.ping, PING_EVERY_S, self.stop)
        threading.Thread(target=repeat, args=pings, daemon=True).start()
        repeat(self.watch, min(heartbeats.INTERVAL_S, self.store.settings.lease_s / 4), self.stop)
        with self._claiming, suppress(SQLAlchemyError):  # Failing that, the lease runs out.
            if job := self.job:
                leases.cancel_attempt(self.store, job[0], "the worker was stopped")
            heartbeats.leave(self.store, self.name)
        return self.status

    def consume(self) -> None:
        self.app.set_current()  # The solo pool looks its tasks up in this thread's current app.
        try:
            self.app.WorkController(
                hostname=self.name,
                pool_cls="solo",
                concurrency=1,
                queues=[QUEUE, self.own_queue],
                without_heartbeat=True,
                without_mingle=True,
                without_gossip=True,
            ).start()
        finally:
            self.restart("the consumer has stopped")

    def drain(self) -> None:
        self.consuming, self.unanswered = True, 0
        try:
            while lease := self.claim():
                try:
                    self.attempt(lease)
                finally:
                    self.job = None
        except SQLAlchemyError:
            log.exception("the database is unavailable")

    def claim(self) -> Lease | None:
        with self._claiming:
            lease = None if self.stop.is_set() else leases.claim(self.store, self.name)
            self.job = (lease, time.monotonic()) if lease else None
            return lease

    def attempt(self, lease: Lease) -> None:
        """The one place that catches "try again"."""
        try:
            self.work.run(self.store, lease)
        except Exception as error:
            log.exception("an attempt failed", extra={"study": lease.study_id})
            self.end_after_error(lease, error)

    def end_after_error(self, lease: Lease, error: Exception) -> None:
        while not self.stop.is_set():
            try:
                if self.store.is_outage(error):
                    why = "the disk was full or the database away"
                    leases.cancel_attempt(self.store, lease, why, OUTAGE_WAIT_S)
                else:
                    why = f"{type(error).__name__}, which the worker's log places"
                    leases.fail_attempt(self.store, lease, why)
                    if self.work.device.startswith("cuda"):
                        self.restart("a CUDA error lasts as long as its process")
                return
            except OperationalError:
                self.stop.wait(1)

    def watch(self) -> None:
        if job := self.job:
            lease, started = job
            limit_s = self.store.settings.analysis_timeout_s
            if time.monotonic() - started > limit_s:
                leases.fail_attempt(self.store, lease, f"it took more than {limit_s:g} s")
                self.restart("an analysis ran past its time limit")
                return
            leases.renew(self.store, lease)
        busy = job is not None
        consuming = busy or self.consuming
        heartbeats.beat(self.store, self.name, "worker", self.work.device, consuming, busy)

    def ping(self) -> None:
        """Prove through the broker that the consumer consumes: after a restart it may not."""
        if self.job:
            return
        if self.unanswered >= UNANSWERED_WHEN_SILENT:
            self.consuming = False
        if self.unanswered >= UNANSWERED_WHEN_DEAF:
            self.restart("the broker is up, but this worker takes nothing from it")
        try:
            call_workers(self.app, queue=self.own_queue)
            self.unanswered += 1
        except BrokerError:
            self.consuming = False
            log.warning("the broker is unavailable")

    def restart(self, why: str) -> None:
        if not self.stop.is_set():
            log.error("the worker will restart", extra={"why": why})
            self.status = EXIT_RESTART
            self.stop.set()
