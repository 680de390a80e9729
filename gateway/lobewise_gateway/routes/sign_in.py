"""Signing a browser in and out, with a token or at the hospital's provider."""

import logging
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress
from hmac import compare_digest

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from lobewise.errors import DeclinedError
from lobewise_gateway.auth import COOKIE, Anyone, Bearer, Visitor, recognise
from lobewise_gateway.context import Context, Shared
from lobewise_gateway.problems import unauthorized
from lobewise_gateway.provider import CALLBACK, Attempt, Provider
from lobewise_gateway.routes.pages import own_page, session_values, templates
from lobewise_services.access import sessions
from lobewise_services.access.claims import principal_from, require_site_claim
from lobewise_services.errors import NotFoundError

log = logging.getLogger("lobewise.http")
router = APIRouter(include_in_schema=False)

ATTEMPT_COOKIE = "lobewise_sign_in"
ATTEMPT_S = 900


@router.get("/sign-in")
def sign_in_page(request: Request, shared: Shared, next: str = "") -> Response:
    return _page(request, shared, next)


@router.get("/session")
def get_session(request: Request, shared: Shared) -> dict[str, str]:
    """For a page whose session has ended: whose session the browser has now."""
    if (caller := recognise(request, shared)) is None:
        raise unauthorized()
    return session_values(request, caller)


@router.post("/session")
def sign_in(request: Request, shared: Shared, caller: Visitor, bearer: Bearer) -> Response:
    """Trade a token for a cookie. It comes in a header, which a form on another site cannot set."""
    if bearer is None:  # Or a session could renew itself for ever.
        raise unauthorized()
    response = Response(status_code=204)
    # The browser's own word on the scheme holds behind a proxy that is not listed as trusted.
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    secret = sessions.open_session(shared.store, caller.token_hash)
    response.set_cookie(COOKIE, secret, secure=secure, httponly=True, samesite="lax")
    shared.audit.changed(caller, "signed in", [(None, caller.site)])
    return response


@router.delete("/session")
def sign_out(request: Request, shared: Shared, _: Anyone) -> Response:
    sessions.close_session(shared.store, request.cookies.get(COOKIE, ""))
    response = Response(status_code=204)
    response.delete_cookie(COOKIE)
    return response


@router.get("/sign-in/provider")
async def go_to_provider(request: Request, shared: Shared, next: str = "") -> Response:
    provider = _provider(shared)
    try:
        address, attempt = await provider.begin(own_page(next))
    except DeclinedError as error:
        return _page(request, shared, next, error)
    response = RedirectResponse(address, 303)
    kept = urlsafe_b64encode(attempt.model_dump_json().encode()).decode()
    secure = provider.settings.public_url.scheme == "https"
    response.set_cookie(
        ATTEMPT_COOKIE, kept, ATTEMPT_S, path=CALLBACK, secure=secure, httponly=True, samesite="lax"
    )
    return response


@router.get(CALLBACK)
async def return_from_provider(
    request: Request, shared: Shared, state: str = "", code: str = ""
) -> Response:
    provider, attempt = _provider(shared), _attempt(request)
    try:
        if attempt is None or not compare_digest(attempt.state.encode(), state.encode()):
            raise DeclinedError("the attempt is too old, or began in another tab; try again")
        if not code:
            raise DeclinedError("the provider did not let you in")
        claims = await provider.finish(attempt, code)
        await run_in_threadpool(require_site_claim, shared.store, provider.settings)
        who = principal_from(claims, provider.settings)
    except DeclinedError as error:
        return _page(request, shared, attempt.next if attempt else "", error)
    secret = await run_in_threadpool(sessions.open_session, shared.store, who)
    action = f"signed in at the provider, as subject {claims['sub']}"
    await run_in_threadpool(shared.audit.changed, who, action, [(None, who.site)])
    response = RedirectResponse(own_page(attempt.next), 303)
    secure = provider.settings.public_url.scheme == "https"
    response.set_cookie(COOKIE, secret, secure=secure, httponly=True, samesite="lax")
    response.delete_cookie(ATTEMPT_COOKIE, path=CALLBACK)
    return response


def _provider(shared: Context) -> Provider:
    if shared.provider is None:
        raise NotFoundError("no OpenID Connect provider is set")
    return shared.provider


def _attempt(request: Request) -> Attempt | None:
    with suppress(KeyError, ValueError):
        return Attempt.model_validate_json(urlsafe_b64decode(request.cookies[ATTEMPT_COOKIE]))
    return None


def _page(
    request: Request, shared: Context, next_page: str, refusal: DeclinedError | None = None
) -> Response:
    values = {"page": "sign-in", "next": own_page(next_page), "oidc": shared.store.settings.oidc}
    if refusal:
        log.warning("a sign-in failed", extra={"cause": str(refusal)})
        values["refusal"] = f"Not signed in: {refusal}."
    return templates.TemplateResponse(request, "sign-in.html", values, 403 if refusal else 200)
