"""Browser sessions. One stands for the token that opened it, and ends with that token."""

import hmac
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise_services.access.bootstrap import new_secret
from lobewise_services.access.tokens import digest
from lobewise_services.store.database import Store
from lobewise_services.store.tables import BrowserSession, now

LIFETIME = timedelta(hours=12)  # One shift.


def open_session(store: Store, token_hash: str) -> str:
    """The secret for the cookie."""
    secret = new_secret()
    with store.write() as session:
        session.execute(delete(BrowserSession).where(BrowserSession.expires_at < now()))
        session.add(
            BrowserSession(
                secret_hash=digest(secret), token_hash=token_hash, expires_at=now() + LIFETIME
            )
        )
    return secret


def close_session(store: Store, secret: str) -> None:
    with store.write() as session:
        session.execute(delete(BrowserSession).filter_by(secret_hash=digest(secret)))


def token_hash_of(session: Session, secret: str) -> str | None:
    query = select(BrowserSession.token_hash).filter_by(secret_hash=digest(secret))
    return session.scalar(query.where(BrowserSession.expires_at > now()))


def csrf_token(secret: str) -> str:
    """What a page sends with each change. Another origin can neither read nor derive it."""
    return hmac.new(secret.encode(), b"csrf", "sha256").hexdigest()
