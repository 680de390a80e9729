"""The queue at this moment. Every figure comes from the database, so any gateway gives the same."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from lobewise_services.access.tokens import at_site
from lobewise_services.store.heartbeats import SILENCE
from lobewise_services.store.tables import (
    Change,
    Delivery,
    DeliveryState,
    Heartbeat,
    OtherDetails,
    PriorSearch,
    Release,
    ReportVersion,
    Standing,
    Status,
    Study,
    now,
)

HOURS = 24
TIMED_ANALYSES = 200


class Figure(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)


class Hour(Figure):
    """What finished within one hour. A reader's versions are not counted."""

    start: datetime
    reported: int
    skipped: int
    failed: int


class Stage(Figure):
    name: str
    median_s: float
    p95_s: float


class Process(Figure):
    name: str
    role: str
    device: str | None
    seen_at: datetime
    alive: bool
    consuming: bool
    busy: bool


class Destination(Figure):
    name: str
    deliveries: dict[DeliveryState, int]
    oldest_pending_s: float = Field(description="Zero when nothing is pending.")


class Shortfall(Figure):
    """A released model whose record would not get it released today."""

    site: str
    name: str
    shortfall: str


def studies_by_status(session: Session, site: str | None = None) -> dict[Status, int]:
    query = select(Study.status, func.count()).where(at_site(Study.site, site))
    counts = dict(session.execute(query.group_by(Study.status)).all())
    return {status: counts.get(status, 0) for status in Status}


def oldest_wait_s(session: Session, site: str | None = None) -> float:
    """How long the study that was queued first has waited. Fetched ones are meant to wait."""
    query = select(func.min(Study.queued_at)).where(Study.status == Status.QUEUED, ~Study.fetched)
    return _age_s(session.scalar(query.where(at_site(Study.site, site))))


def held_studies(session: Session) -> int:
    held = select(func.count(OtherDetails.study_id.distinct()))
    return session.scalars(held.where(OtherDetails.standing == Standing.HELD)).one()


def failing_sources(session: Session, configured: list[str], site: str | None) -> dict[str, int]:
    """For each source that has failed, how many studies still wait for their prior from it."""
    query = select(PriorSearch.source, func.count()).join(Study).where(at_site(Study.site, site))
    failed = query.where(PriorSearch.failures > 0, PriorSearch.source.in_(configured))
    return dict(session.execute(failed.group_by(PriorSearch.source)).all())


def throughput(session: Session, site: str | None = None) -> list[Hour]:
    this_hour = now().replace(minute=0, second=0, microsecond=0)
    starts = [this_hour - timedelta(hours=ago) for ago in reversed(range(HOURS))]
    analysed = (
        select(ReportVersion.created_at)
        .join(Study)
        .where(ReportVersion.created_at >= starts[0], ReportVersion.timings.is_not(None))
        .where(at_site(Study.site, site))
    )
    others = select(Change.at, Change.status).where(
        Change.at >= starts[0], Change.status != Status.REPORTED, at_site(Change.site, site)
    )
    ends = [(at, Status.REPORTED) for at in session.scalars(analysed)]
    ends += [(at, status) for at, status in session.execute(others)]
    counts = Counter((at.replace(minute=0, second=0, microsecond=0), end) for at, end in ends)
    return [
        Hour(
            start=start,
            reported=counts[start, Status.REPORTED],
            skipped=counts[start, Status.SKIPPED],
            failed=counts[start, Status.FAILED],
        )
        for start in starts
    ]


def stage_times(session: Session, site: str | None = None) -> list[Stage]:
    """Over the latest analyses, in the order in which the stages run."""
    query = (
        select(ReportVersion.timings)
        .join(Study)
        .where(ReportVersion.timings.is_not(None), at_site(Study.site, site))
        .order_by(ReportVersion.id.desc())
        .limit(TIMED_ANALYSES)
    )
    seconds = defaultdict(list)
    for timings in session.scalars(query):
        for stage, taken in (timings or {}).items():
            seconds[stage].append(taken)
    return [
        Stage(name=stage, median_s=float(np.median(taken)), p95_s=float(np.quantile(taken, 0.95)))
        for stage, taken in seconds.items()
    ]


def processes(session: Session) -> list[Process]:
    """Every role that has not said goodbye, workers first."""
    beats = session.scalars(select(Heartbeat).order_by(Heartbeat.role.desc(), Heartbeat.name))
    return [
        Process(
            name=beat.name,
            role=beat.role,
            device=beat.device,
            seen_at=beat.seen_at,
            alive=(alive := beat.seen_at > now() - SILENCE),
            consuming=alive and beat.consuming,
            busy=alive and beat.busy,
        )
        for beat in beats
    ]


def destinations(session: Session, configured: list[str], site: str | None) -> list[Destination]:
    """Deliveries by state, for the configured destinations and any that once were."""
    totals = select(Delivery.state, Delivery.destination, func.count())
    waits = select(Delivery.destination, func.min(Delivery.created_at))
    waits = waits.where(Delivery.state == DeliveryState.PENDING)
    if site is not None:
        totals = totals.join(Study).where(Study.site == site)
        waits = waits.join(Study).where(Study.site == site)
    grouped = session.execute(totals.group_by(Delivery.state, Delivery.destination))
    counts = {(name, state): count for state, name, count in grouped}
    ages = {name: _age_s(at) for name, at in session.execute(waits.group_by(Delivery.destination))}
    return [
        Destination(
            name=name,
            deliveries={state: counts.get((name, state), 0) for state in DeliveryState},
            oldest_pending_s=ages.get(name, 0),
        )
        for name in sorted({*configured, *(name for name, _ in counts)})
    ]


def models_falling_short(session: Session, site: str | None = None) -> list[Shortfall]:
    query = select(Release).where(Release.shortfall.is_not(None), at_site(Release.site, site))
    return [
        Shortfall.model_validate(each) for each in session.scalars(query.order_by("site", "name"))
    ]


def _age_s(since: datetime | None) -> float:
    return max((now() - since).total_seconds(), 0) if since else 0
