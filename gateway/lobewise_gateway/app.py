"""Assemble the gateway."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from prometheus_client import CollectorRegistry, Gauge

from lobewise import __version__
from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.report.model import NOTICE
from lobewise_gateway.auth import Anyone
from lobewise_gateway.context import Context
from lobewise_gateway.middleware import Observer
from lobewise_gateway.problems import Problem, documented, handle_errors
from lobewise_gateway.provider import Provider
from lobewise_gateway.routes import (
    history,
    identity,
    masks,
    models,
    operations,
    pages,
    reports,
    review,
    sign_in,
    stow,
    studies,
    viewer,
)
from lobewise_gateway.schemas import Pending
from lobewise_gateway.waiting import WaitingRoom
from lobewise_services.access.audit import AuditTrail
from lobewise_services.access.bootstrap import ensure_api_token
from lobewise_services.access.tokens import digest
from lobewise_services.lifecycle import open_store
from lobewise_services.monitoring.metrics import ServiceCollector
from lobewise_services.settings import Settings


def create_app(settings: Settings) -> FastAPI:
    context = open_context(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        context.store.close()

    app = FastAPI(
        title="Lobewise",
        version=__version__,
        description=f"Chest CT reports, their review and the queue behind them. {NOTICE}",
        openapi_url=None,  # Served below, with a token. The stock viewers load from other hosts.
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Spans would hold queries.
        lifespan=lifespan,
    )
    app.state.context = context
    app.add_middleware(Observer, metrics=context.metrics)
    handle_errors(app)
    for routes in (
        reports,
        studies,
        viewer,
        history,
        review,
        masks,
        identity,
        stow,
        models,
        operations,
    ):
        app.include_router(routes.router, responses=documented(400, 401, 403, 503))
    app.include_router(operations.probes)
    app.include_router(pages.router)
    app.include_router(sign_in.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get("/openapi.json", include_in_schema=False)
    def get_openapi(_: Anyone) -> dict[str, Any]:
        return describe(app)

    return app


def open_context(settings: Settings) -> Context:
    diagnosis = load_diagnosis_models(settings.models_dir)
    store = open_store(settings)
    admin_hash = digest(ensure_api_token(settings))
    waiting = WaitingRoom(store, admin_hash)
    metrics = CollectorRegistry()
    metrics.register(ServiceCollector(store))
    polls = Gauge("lobewise_http_long_polls", "Clients waiting at this gateway.", registry=metrics)
    polls.set_function(waiting.__len__)
    provider = Provider(settings.oidc) if settings.oidc else None
    return Context(store, diagnosis, AuditTrail(store), waiting, metrics, admin_hash, provider)


def describe(app: FastAPI) -> dict[str, Any]:
    """FastAPI's OpenAPI document, with our problems in place of its validation errors."""
    document = app.openapi()
    schemas = document["components"]["schemas"]
    for model in (Problem, Pending):
        schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
        schemas |= schema.pop("$defs") | {model.__name__: schema}
    for stock in ("HTTPValidationError", "ValidationError"):
        schemas.pop(stock, None)
    for operation in (each for path in document["paths"].values() for each in path.values()):
        if operation["responses"].get("422", {}).get("description") == "Validation Error":
            del operation["responses"]["422"]
        for parameter in operation.get("parameters", ()):
            # An optional parameter is left out. It cannot be null, as FastAPI has it.
            parameter["schema"] |= parameter["schema"].pop("anyOf", [{}])[0]
    return document
