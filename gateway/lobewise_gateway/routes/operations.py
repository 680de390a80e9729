"""What operators and their tools watch: health, metrics, the queue and the audit trail."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import Field, computed_field
from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise_gateway.auth import Operator, Scraper
from lobewise_gateway.context import Shared
from lobewise_gateway.parameters import MAX_ID, Limit, Position, Text
from lobewise_gateway.problems import documented
from lobewise_gateway.routes.identity import Conflict, conflicts
from lobewise_gateway.schemas import DeliveryEntry, Page, Schema, StudySummary
from lobewise_gateway.wording import QueueWords, word_queue
from lobewise_services.access.audit import read_trail
from lobewise_services.access.tokens import at_site
from lobewise_services.delivery.queue import replay
from lobewise_services.errors import NotFoundError
from lobewise_services.monitoring import queue
from lobewise_services.store import heartbeats
from lobewise_services.store.database import MEGABYTE
from lobewise_services.store.tables import PENDING, Delivery, DeliveryState, Status, Study

probes = APIRouter(tags=["operations"])
router = APIRouter(tags=["operations"])

LISTED = 50


class Health(Schema):
    status: Literal["ok"] = "ok"


class StuckDelivery(Schema):
    study_instance_uid: str
    accession_number: str
    delivery: DeliveryEntry


class Queue(Schema):
    studies: dict[Status, int]
    oldest_wait_s: float = Field(
        description="Of the queued studies, but for fetched ones; zero when there are none."
    )
    throughput: list[queue.Hour]
    stages: list[queue.Stage] = Field(description=f"Over the last {queue.TIMED_ANALYSES} analyses.")
    processes: list[queue.Process]
    destinations: list[queue.Destination]
    models_falling_short: list[queue.Shortfall]
    disk_free_bytes: int
    disk_reserve_bytes: int = Field(description="Below this, images are refused.")
    waiting: list[StudySummary] = Field(description=f"The first {LISTED} that are pending.")
    failures: list[StudySummary] = Field(description=f"The newest {LISTED}.")
    conflicts: list[Conflict] = Field(description=f"Images held apart: the first {LISTED}.")
    failing_sources: dict[str, int] = Field(description="Studies that wait for a prior, by source.")
    stuck_deliveries: list[StuckDelivery] = Field(description="Failed, or being tried again.")

    @computed_field(description="As the page shows it. Not for programs to parse.")  # type: ignore[prop-decorator]
    @property
    def wording(self) -> QueueWords:
        return word_queue(
            {str(status): count for status, count in self.studies.items()},
            self.oldest_wait_s,
            self.disk_free_bytes,
            self.stages,
            self.processes,
            self.destinations,
        )


class AuditLine(Schema):
    at: datetime
    actor: str
    action: str
    study_instance_uid: str | None = Field(validation_alias="study_uid")
    site: str | None


@probes.get("/healthz")
async def get_health() -> Health:
    """The gateway is running."""
    return Health()


@probes.get("/readyz", responses=documented(503))
def get_readiness(shared: Shared) -> Health:
    """A study sent now would be analysed: the database, a worker and the scheduler answer."""
    with shared.store.read() as session:
        if not heartbeats.any_worker_consuming(session):
            raise HTTPException(503, "no worker is consuming")
        if not heartbeats.alive(session, "scheduler"):
            raise HTTPException(503, "no scheduler is running")
    return Health()


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
def get_metrics(shared: Shared, caller: Scraper) -> Response:
    """Prometheus metrics of every process on every host."""
    if caller.site is not None:
        raise HTTPException(403, "metrics cover every site, and this token is limited to one")
    return Response(generate_latest(shared.metrics), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/api/v1/queue")
def get_queue(shared: Shared, caller: Operator) -> Queue:
    """Everything on the queue page."""
    site, settings = caller.site, shared.store.settings
    configured = settings.destinations if site is None else settings.destinations_of(site)
    own = select(Study).where(at_site(Study.site, site)).limit(LISTED)
    waiting = own.where(Study.status.in_(PENDING)).order_by(
        Study.status != Status.RUNNING, Study.priority.desc(), Study.id
    )
    failed = own.where(Study.status == Status.FAILED).order_by(Study.id.desc())
    with shared.store.read() as session:
        found = Queue(
            studies=queue.studies_by_status(session, site),
            oldest_wait_s=queue.oldest_wait_s(session, site),
            throughput=queue.throughput(session, site),
            stages=queue.stage_times(session, site),
            processes=queue.processes(session),
            destinations=queue.destinations(session, [each.name for each in configured], site),
            models_falling_short=queue.models_falling_short(session, site),
            disk_free_bytes=shared.store.free_bytes(),
            disk_reserve_bytes=settings.min_free_disk_mb * MEGABYTE,
            waiting=[StudySummary.from_study(study) for study in session.scalars(waiting)],
            failures=[StudySummary.from_study(study) for study in session.scalars(failed)],
            conflicts=conflicts(shared.store, session, site, LISTED),
            failing_sources=queue.failing_sources(
                session, [x.name for x in settings.sources], site
            ),
            stuck_deliveries=stuck_deliveries(session, site),
        )
    shared.audit.saw(caller, "saw the queue", [(None, site)])
    return found


def stuck_deliveries(session: Session, site: str | None) -> list[StuckDelivery]:
    query = (
        select(Delivery, Study.uid, Study.accession_number)
        .join(Study)
        .where(Delivery.state.in_([DeliveryState.PENDING, DeliveryState.FAILED]))
        .where(Delivery.error.is_not(None), at_site(Study.site, site))
        .order_by(Delivery.id.desc())
        .limit(LISTED)
    )
    return [
        StuckDelivery(study_instance_uid=uid, accession_number=accession, delivery=delivery)
        for delivery, uid, accession in session.execute(query)
    ]


@router.post(
    "/api/v1/deliveries/{delivery_id}/replay", status_code=204, responses=documented(404, 409)
)
def replay_delivery(
    shared: Shared, caller: Operator, delivery_id: Annotated[int, Path(ge=1, le=MAX_ID)]
) -> None:
    """Send a report version to its destination again."""
    query = select(Study).join(Delivery).where(Delivery.id == delivery_id)
    with shared.store.read() as session:
        study = session.scalar(query.where(at_site(Study.site, caller.site)))
    if study is None:
        raise NotFoundError("there is no such delivery")
    replay(shared.store, delivery_id, caller.name)
    shared.audit.changed(caller, f"replayed delivery {delivery_id}", [(study.uid, study.site)])


@router.get("/api/v1/audit")
def list_audit(
    shared: Shared,
    caller: Operator,
    study_uid: Text = None,
    cursor: Position = None,
    limit: Limit = 100,
) -> Page[AuditLine]:
    """Who saw or changed which study, newest first."""
    before = None if cursor is None else int(cursor)
    with shared.store.read() as session:
        entries = read_trail(session, caller.site, study_uid, before, limit + 1)
    following = str(entries[limit - 1].id) if len(entries) > limit else None
    return Page[AuditLine](items=entries[:limit], next=following)
