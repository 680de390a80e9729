"""Prometheus metrics of the whole service. No label holds a patient's details."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector
from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise_services.intake.refusals import Refusal
from lobewise_services.monitoring import queue
from lobewise_services.store.database import MEGABYTE, Store
from lobewise_services.store.tables import Counter

ROLES = ("listener", "scheduler", "worker")

# The store's name for a total: ours, its help, its label, and label values that exist from zero,
# without which Prometheus would miss the first increase.
TOTALS = {
    "outcomes": (
        "results",
        "Report versions, skips and failures.",
        "status",
        ("reported", "skipped", "failed"),
    ),
    "deliveries": (
        "delivery_attempts",
        "Attempts to deliver, by result.",
        "result",
        ("delivered", "retried", "failed"),
    ),
    "instances_refused": (
        "instances_refused",
        "Instances refused, by cause.",
        "cause",
        tuple(refusal.name.lower() for refusal in Refusal),
    ),
}


class ServiceCollector(Collector):
    """Reads the database at each scrape, so the figures cover every process on every host."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        settings = self._store.settings
        with self._store.read() as session:
            found = [
                *_studies(session),
                *_processes(session),
                *_deliveries(session, [each.name for each in settings.destinations]),
                _sources(session, [each.name for each in settings.sources]),
                *_totals(session),
                _gauge(
                    "models_falling_short",
                    "Released models whose later record falls short.",
                    len(queue.models_falling_short(session)),
                ),
            ]
        yield from found
        yield _gauge("disk_free_bytes", "Free space in the data folder.", self._store.free_bytes())
        yield _gauge(
            "disk_reserve_bytes",
            "The free space below which images are refused.",
            settings.min_free_disk_mb * MEGABYTE,
        )


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"lobewise_{name}", text, value)


def _gauges(name: str, text: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"lobewise_{name}", text, labels=labels.split())
    for key, value in values.items():
        family.add_metric([str(part) for part in key], value)
    return family


def _studies(session: Session) -> Iterator[Metric]:
    counts = queue.studies_by_status(session)
    yield _gauges("studies", "Studies by state.", "status", {(s,): n for s, n in counts.items()})
    wait_s = queue.oldest_wait_s(session)
    yield _gauge("oldest_wait_seconds", "How long the oldest queued study has waited.", wait_s)
    yield _gauge("held_studies", "Studies with images held apart.", queue.held_studies(session))


def _sources(session: Session, configured: list[str]) -> Metric:
    failing = queue.failing_sources(session, configured, site=None)
    values: dict[tuple[str, ...], float] = {(name,): failing.get(name, 0) for name in configured}
    return _gauges("failing_fetches", "Studies whose prior could not be fetched.", "source", values)


def _processes(session: Session) -> Iterator[Metric]:
    known = queue.processes(session)
    yield _gauges(
        "processes",
        "Processes with a recent heartbeat.",
        "role",
        {(role,): sum(p.alive and p.role == role for p in known) for role in ROLES},
    )
    workers = [process for process in known if process.role == "worker"]
    yield _gauge("workers_consuming", "Workers that take work.", sum(w.consuming for w in workers))
    yield _gauge("workers_busy", "Workers that are analysing.", sum(w.busy for w in workers))
    yield _gauges(
        "worker_heartbeat_timestamp_seconds",
        "When each worker was last heard from.",
        "worker device",
        {(w.name, w.device or ""): w.seen_at.timestamp() for w in workers},
    )


def _deliveries(session: Session, configured: list[str]) -> Iterator[Metric]:
    known = queue.destinations(session, configured, site=None)
    yield _gauges(
        "deliveries",
        "Deliveries by destination and state.",
        "destination state",
        {(each.name, state): n for each in known for state, n in each.deliveries.items()},
    )
    yield _gauges(
        "oldest_delivery_seconds",
        "The age of the oldest pending delivery.",
        "destination",
        {(each.name,): each.oldest_pending_s for each in known},
    )


def _totals(session: Session) -> Iterator[Metric]:
    stored: dict[str, dict[str, float]] = defaultdict(dict)
    for counter in session.scalars(select(Counter)):
        kind, _, label = counter.name.partition(":")
        stored[kind][label] = counter.value
    yield CounterMetricFamily(
        "lobewise_instances_stored", "Instances stored.", sum(stored["instances_stored"].values())
    )
    for kind, (name, text, label, expected) in TOTALS.items():
        family = CounterMetricFamily(f"lobewise_{name}", text, labels=[label])
        for value, total in (dict.fromkeys(expected, 0.0) | stored[kind]).items():
            family.add_metric([value], total)
        yield family
    stages = SummaryMetricFamily("lobewise_stage_seconds", "Time by stage.", labels=["stage"])
    for stage, runs in stored["stage_runs"].items():
        stages.add_metric([stage], int(runs), stored["stage_seconds"].get(stage, 0))
    yield stages
