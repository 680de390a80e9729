"""What happens around every request: safe headers, one log line and the request metrics."""

import logging
import time
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

log = logging.getLogger("lobewise.http")

POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
HEADERS = [
    (b"content-security-policy", POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]
# Patients' data stays out of the browser's disk cache; scripts are checked for a new release.
NO_STORE, NO_CACHE = (b"cache-control", b"no-store"), (b"cache-control", b"no-cache")
STATIC = "/static/"
# These are asked for many times a minute, and say nothing when they succeed.
CHATTY = ("/healthz", "/readyz", "/metrics", STATIC, "/api/v1/studies/{study_uid}/view/")


class Observer:
    """Logs and labels name the route's template, never its path or query."""

    def __init__(self, app: ASGIApp, metrics: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter(
            "lobewise_http_requests",
            "Requests that this gateway answered.",
            ["method", "route", "status"],
            registry=metrics,
        )
        self._seconds = Histogram(
            "lobewise_http_request_seconds",
            "Time to answer, with the wait of long polls.",
            ["route"],
            buckets=(0.005, 0.02, 0.1, 0.5, 2, 10, 60),
            registry=metrics,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status, static = time.perf_counter(), 500, scope["path"].startswith(STATIC)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                caching = NO_CACHE if static else NO_STORE
                own = list(message.get("headers", ()))
                usual = [header for header in HEADERS if header[0] not in dict(own)]
                message["headers"] = [*own, *usual, caching]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        finally:
            route = STATIC if static else getattr(scope.get("route"), "path", "unknown")
            method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
            self._note(method, route, status, time.perf_counter() - started)

    def _note(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(route).observe(seconds)
        quiet = status == 304 or (status < 400 and route.startswith(CHATTY))
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1e3, 1)}
        log.log(logging.DEBUG if quiet else logging.INFO, "request", extra=fields)
