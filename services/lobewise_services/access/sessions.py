"""Browser sessions.

One stands for the token that opened it, and ends with that token. Or it holds a person whom the
provider vouched for, and is its own token.
"""

import hmac
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise_services.access.bootstrap import new_secret
from lobewise_services.access.roles import Role
from lobewise_services.access.tokens import Principal, digest
from lobewise_services.store.database import Store
from lobewise_services.store.tables import BrowserSession, now

LIFETIME = timedelta(hours=12)  # One shift.


def open_session(store: Store, who: str | Principal) -> str:
    """The secret for the cookie, given a token's hash or a person."""
    secret = new_secret()
    row = BrowserSession(secret_hash=digest(secret), expires_at=now() + LIFETIME)
    if isinstance(who, str):
        row.token_hash = who
    else:
        row.token_hash = row.secret_hash
        row.person = {"name": who.name, "roles": sorted(who.roles), "site": who.site}
    with store.write() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
        session.add(row)
    return secret


def close_session(store: Store, secret: str) -> None:
    with store.write() as session:
        session.execute(delete(BrowserSession).filter_by(secret_hash=digest(secret)))


def find_session(session: Session, secret: str) -> BrowserSession | None:
    query = select(BrowserSession).filter_by(secret_hash=digest(secret))
    return session.scalar(query.where(BrowserSession.expires_at > now()))


def person_of(row: BrowserSession) -> Principal | None:
    if (person := row.person) is None:
        return None
    return Principal(person["name"], frozenset(map(Role, person["roles"])), person["site"])


def provider_sessions(session: Session) -> list[str]:
    """The `token_hash` of each that has not ended."""
    query = select(BrowserSession.token_hash).where(BrowserSession.person.is_not(None))
    return list(session.scalars(query.where(BrowserSession.expires_at > now())))


def csrf_token(secret: str) -> str:
    """What a page sends with each change. Another origin can neither read nor derive it."""
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
