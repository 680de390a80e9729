"""Who is asking: a bearer token, or the cookie of a browser that has signed in."""

from collections.abc import Callable
from dataclasses import dataclass
from hmac import compare_digest
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy.orm import Session

from lobewise_gateway.context import Context, Shared
from lobewise_gateway.parameters import refuse_unknown_parameters
from lobewise_gateway.problems import unauthorized
from lobewise_services.access.roles import Role
from lobewise_services.access.sessions import csrf_token, find_session, person_of
from lobewise_services.access.tokens import Principal, digest, identify
from lobewise_services.errors import NotFoundError
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Study

COOKIE = "lobewise_session"
CSRF_HEADER = "X-CSRF-Token"

Bearer = Annotated[
    HTTPAuthorizationCredentials | None,
    Depends(HTTPBearer(auto_error=False, description="A token from `lobewise token create`.")),
]


@dataclass(frozen=True)
class Caller(Principal):
    token_hash: str = ""

    def find(self, session: Session, uid: str) -> Study:
        """Another site's study is answered exactly like one that does not exist."""
        study = find_study(session, uid)
        if not self.sees(study.site):
            raise NotFoundError("there is no such study")
        return study


def recognise(request: Request, shared: Context, token: str | None = None) -> Caller | None:
    with shared.store.read() as session:
        if token is not None:
            token_hash = digest(token)
            who = identify(session, token_hash, shared.admin_hash)
        elif found := find_session(session, request.cookies.get(COOKIE, "")):
            token_hash = found.token_hash
            who = person_of(found) or identify(session, token_hash, shared.admin_hash)
        else:
            return None
    if who is None:
        return None
    return Caller(who.name, who.roles, who.site, token_hash)


def with_role(*roles: Role) -> Callable[..., Caller]:
    """A dependency that lets in those who have any of these roles."""

    def admit(request: Request, shared: Shared, bearer: Bearer) -> Caller:
        caller = recognise(request, shared, bearer.credentials if bearer else None)
        if caller is None:
            raise unauthorized()
        # A page sends it when it reads too, and so learns that its session has been replaced.
        checked = request.method not in ("GET", "HEAD") or CSRF_HEADER in request.headers
        if bearer is None and checked:
            given = request.headers.get(CSRF_HEADER, "").encode()
            if not compare_digest(given, csrf_token(request.cookies[COOKIE]).encode()):
                raise HTTPException(403, "the CSRF token is missing or old; reload the page")
        if caller.roles.isdisjoint(roles):
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        refuse_unknown_parameters(request)  # Here, so that only those let in learn of any.
        return caller

    return admit


Anyone = Annotated[Caller, Depends(with_role(*Role))]
Staff = Annotated[Caller, Depends(with_role(Role.READER, Role.OPERATOR))]
Reader = Annotated[Caller, Depends(with_role(Role.READER))]
Operator = Annotated[Caller, Depends(with_role(Role.OPERATOR))]
Scientist = Annotated[Caller, Depends(with_role(Role.SCIENTIST, Role.OPERATOR))]
Visitor = Annotated[Caller, Depends(with_role(Role.READER, Role.OPERATOR, Role.SCIENTIST))]
Scraper = Annotated[Caller, Depends(with_role(Role.METRICS, Role.OPERATOR))]
Storer = Annotated[Caller, Depends(with_role(Role.SENDER, Role.OPERATOR))]


def visible_study(shared: Context, caller: Caller, uid: str) -> Study:
    with shared.store.read() as session:
        return caller.find(session, uid)
