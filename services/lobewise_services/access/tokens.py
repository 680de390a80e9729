"""Named, revocable API tokens. Only their hashes are stored."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from hmac import compare_digest

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session

from lobewise.errors import DeclinedError
from lobewise_services.access.bootstrap import new_secret
from lobewise_services.access.roles import Role
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.store.database import Store
from lobewise_services.store.tables import AuditEntry, Token, now

# A reader's name is written into the SR as a DICOM person name (PS3.5 6.2).
MAX_NAME_BYTES = 64
NOT_IN_NAMES = "\\="
COMMAND_LINE = "command line"


@dataclass(frozen=True)
class Principal:
    """Who is asking. `site` is None for one who may see every site."""

    name: str
    roles: frozenset[Role]
    site: str | None = None

    def sees(self, site: str) -> bool:
        return self.site in (None, site)


ADMIN = Principal("admin", frozenset(Role))


def at_site(
    column: InstrumentedAttribute[str] | InstrumentedAttribute[str | None], site: str | None
) -> ColumnElement[bool]:
    """The condition that keeps a query to one site, or with None to none."""
    return true() if site is None else column == site


def digest(secret: str) -> str:
    """Secrets are 256 random bits, so a slow password hash would add nothing."""
    return sha256(secret.encode()).hexdigest()


def identify(session: Session, token_hash: str, admin_hash: str) -> Principal | None:
    if compare_digest(token_hash, admin_hash):
        return ADMIN
    token = session.scalar(select(Token).filter_by(secret_hash=token_hash, revoked_at=None))
    if token is None:
        return None
    return Principal(token.name, frozenset(map(Role, token.roles.split(","))), token.site)


def create_token(store: Store, name: str, roles: Collection[Role], site: str | None = None) -> str:
    """The new secret. A name is free again once its token has been revoked."""
    name = name.strip()
    check_principal(name, roles, site)
    secret = new_secret()
    with store.write() as session:
        token = session.scalar(select(Token).filter_by(name=name).with_for_update())
        if token is not None and token.revoked_at is None:
            raise ConflictError(f"{name} already has a token; revoke it first")
        token = token or Token(name=name)
        token.secret_hash, token.roles = digest(secret), ",".join(sorted(set(roles)))
        token.site, token.created_at, token.revoked_at = site, now(), None
        action = f"created a token for {name} ({token.roles})"
        session.add_all([token, AuditEntry(actor=COMMAND_LINE, action=action, site=site)])
    return secret


def revoke_token(store: Store, name: str) -> None:
    """Shut a token out at once, with the browsers that signed in with it."""
    with store.write() as session:
        token = session.scalar(select(Token).filter_by(name=name.strip(), revoked_at=None))
        if token is None:
            raise NotFoundError(f"no token in use is named {name}")
        token.revoked_at = now()
        action = f"revoked the token of {token.name}"
        session.add(AuditEntry(actor=COMMAND_LINE, action=action, site=token.site))


def list_tokens(store: Store) -> list[Token]:
    with store.read() as session:
        return list(session.scalars(select(Token).order_by(Token.name)))


def check_principal(name: str, roles: Collection[Role], site: str | None) -> None:
    plain = name.isprintable() and not set(name) & set(NOT_IN_NAMES)
    if not plain or not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise DeclinedError(f"a name is 1 to {MAX_NAME_BYTES} bytes of text, without \\ or =")
    if name.casefold() in (ADMIN.name, COMMAND_LINE):
        raise DeclinedError(f"the name {name} is reserved")
    if not roles:
        raise DeclinedError("a token needs a role")
    if site is not None and not site.strip():
        raise DeclinedError("the site is empty; leave it out to allow every site")
    if site is not None and Role.METRICS in roles:
        raise DeclinedError("metrics cover every site, so that role cannot be limited to one")
