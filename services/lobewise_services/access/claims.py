"""Who a person is here, from what the hospital's OpenID Connect provider says of them."""

from collections.abc import Mapping
from typing import Any

from lobewise.errors import DeclinedError
from lobewise_services.access.roles import Role
from lobewise_services.access.tokens import Principal, check_principal
from lobewise_services.settings import EVERY_SITE, Oidc
from lobewise_services.store.database import Store
from lobewise_services.studies.sites import named_sites


def require_site_claim(store: Store, oidc: Oidc) -> None:
    """Tokens name sites too, and the settings cannot know of those."""
    with store.read() as session:
        if not oidc.site_claim and len(named_sites(session, store.settings)) > 1:
            raise DeclinedError("there are several sites, so an operator must set oidc.site_claim")


def principal_from(claims: Mapping[str, Any], oidc: Oidc) -> Principal:
    """A claim that is missing grants nothing."""
    names = _values(claims, oidc.name_claim)
    if len(names) != 1:
        raise DeclinedError(f"the provider gave no name in the claim {oidc.name_claim}")
    groups = set(_values(claims, oidc.roles_claim))
    roles = frozenset(Role(role) for role, wanted in oidc.roles.items() if groups & set(wanted))
    if not roles:
        raise DeclinedError(f"nothing in your claim {oidc.roles_claim} gives a role here")
    sites = _values(claims, oidc.site_claim) if oidc.site_claim else [EVERY_SITE]
    if len(sites) != 1:
        raise DeclinedError(f"your claim {oidc.site_claim} must name one site, or {EVERY_SITE}")
    who = Principal(names[0], roles, None if sites[0] == EVERY_SITE else sites[0])
    check_principal(who.name, who.roles, who.site)
    return who


def _values(claims: Mapping[str, Any], name: str) -> list[str]:
    """A name with dots is a claim of its own, as a URL is, or else a path into one."""
    found: Any = claims
    for step in [name] if name in claims else name.split("."):
        found = found.get(step) if isinstance(found, Mapping) else None
    values = found if isinstance(found, list) else [found]
    return [each.strip() for each in values if isinstance(each, str) and each.strip()]
