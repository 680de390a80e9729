"""What the routes of one gateway process share."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from prometheus_client import CollectorRegistry

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise_gateway.provider import Provider
from lobewise_gateway.waiting import WaitingRoom
from lobewise_services.access.audit import AuditTrail
from lobewise_services.store.database import Store


@dataclass(frozen=True)
class Context:
    store: Store
    models: DiagnosisModels
    audit: AuditTrail
    waiting: WaitingRoom
    metrics: CollectorRegistry
    admin_hash: str
    provider: Provider | None


async def context_of(request: Request) -> Context:
    return request.app.state.context


Shared = Annotated[Context, Depends(context_of)]
