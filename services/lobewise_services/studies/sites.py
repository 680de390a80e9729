"""Which site a study belongs to. Results, comparisons and tokens stay within one."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise_services.settings import EVERY_SITE, ONE_SITE, CallingEntity, Settings
from lobewise_services.store.database import Store
from lobewise_services.store.tables import AuditEntry, Change, Counter, Study, Token

UNCHECKED = "sites_unchecked"  # A migration's mark: release 0.1.0 placed the stored studies.
SEVERAL = "one of its callers' sites"
REST = "\0"  # Among the named sites: a peer serves whatever has none. No tag can hold it.

Origin = tuple[str, str, str]  # A study's site, caller and issuer.


@dataclass(frozen=True)
class Sender:
    """Who is storing: an AE title or a token's name, with its own site if it has one.

    A `confined` sender may touch no study of any other site.
    """

    name: str
    site: str | None = None
    confined: bool = False
    issuers: dict[str, str] = field(default_factory=dict, hash=False)

    @classmethod
    def from_caller(cls, caller: CallingEntity) -> "Sender":
        return cls(caller.ae_title, caller.site, issuers=caller.issuers)


def named_sites(session: Session, settings: Settings) -> set[str]:
    """A revoked token counts too, so that replacing one moves no study."""
    tokens = session.scalars(select(Token.site).distinct())
    named = settings.named_sites() | {site for site in tokens if site and site != ONE_SITE}
    # A token for some site must not take away the studies of a destination that names none.
    unsited = any(
        "site" not in x.model_fields_set for x in (*settings.destinations, *settings.sources)
    )
    return named | {REST} if named and unsited else named


def site_of(sender: Sender, issuer: str, named: Collection[str]) -> str:
    if own := sender.issuers.get(issuer, sender.site):
        return own
    if not named:
        return ONE_SITE
    # It has no site where others do, so it joins one only by its issuer's name or its own.
    for name in (issuer, sender.name):
        if name in named:
            return name
    return ONE_SITE if REST in named else issuer or sender.name


def is_foreign(settings: Settings, issuer: str, site: str, named: Collection[str]) -> bool:
    """Whether an issuer marks another site's patient: by any caller's `issuers`, else its name."""
    mapped = {caller.issuers[issuer] for caller in settings.callers if issuer in caller.issuers}
    return bool((mapped or {issuer}.intersection(named)) - {site})


def may_add(study: Study, sender: Sender, site: str, named: Collection[str]) -> bool:
    """A scanner and its PACS may both send one study, unless they are named as two sites."""
    if site == study.site or sender.confined:
        return site == study.site
    return study.site not in named or not (sender.site or site in named)


def check_sites(store: Store) -> None:
    """As a role starts: put stored studies where their senders' go now, or refuse to join sites."""
    settings = store.settings
    with store.write() as session:
        _check_destinations(session, settings)
        upgraded = session.get(Counter, UNCHECKED, with_for_update=True) is not None
        named = named_sites(session, settings)
        if not upgraded and not named:
            return
        origins = select(Study.site, Study.caller, Study.issuer).distinct()
        origins = origins if upgraded else origins.filter_by(site=ONE_SITE)
        senders = _senders(session, settings)
        places = {
            (site, caller, issuer): site_of(senders.get(caller, Sender(caller)), issuer, named)
            for site, caller, issuer in session.execute(origins)
        }
        if upgraded and named:
            _refuse_to_join(places, senders, named)
        for origin, new in places.items():
            site, caller, issuer = origin
            told = caller in senders and issuer in senders[caller].issuers
            unclaimed = site not in named and (new in named or not named)
            if new != site and (told or unclaimed):
                _move(session, origin, new)
        session.execute(delete(Counter).filter_by(name=UNCHECKED))


def _senders(session: Session, settings: Settings) -> dict[str, Sender]:
    """By name. A study does not record its caller's address, so a shared title is unsure."""
    senders = {each.name: Sender(each.name, each.site) for each in session.scalars(select(Token))}
    for title in {caller.ae_title for caller in settings.callers}:
        callers = [each for each in settings.callers if each.ae_title == title]
        issuers = {issuer: site for each in callers for issuer, site in each.issuers.items()}
        sites = {each.site for each in callers}
        senders[title] = Sender(title, sites.pop() if len(sites) == 1 else SEVERAL, issuers=issuers)
    return senders


def _check_destinations(session: Session, settings: Settings) -> None:
    """A site that no sender has could only be told by its issuer, which no longer decides."""
    if not settings.callers or not all(caller.site for caller in settings.callers):
        return
    reached = {EVERY_SITE, *session.scalars(select(Token.site).where(Token.roles != "reader"))}
    reached |= {site for each in settings.callers for site in (each.site, *each.issuers.values())}
    reached |= {source.site for source in settings.sources}
    for destination in settings.destinations:
        if (site := destination.site) not in reached:
            raise DeclinedError(
                f'the destination {destination.name} serves the site "{site}", which no caller '
                "has. A caller's own site decides, so that site's studies would go to another. "
                f'Add a caller with site = "{site}", or add issuers = {{ "{site}" = "{site}" }} '
                "to the caller that sends its patients under that issuer"
            )


def _refuse_to_join(
    places: dict[Origin, str], senders: dict[str, Sender], named: Collection[str]
) -> None:
    joined = defaultdict(set)
    for (site, _, _), new in places.items():
        joined[new].add(site)
    faults = []
    for (site, caller, issuer), new in sorted(places.items()):
        told = caller in senders and issuer in senders[caller].issuers
        unsure = new == SEVERAL
        choice = "SITE" if unsure else new
        if site == issuer != new and not told and (site in named or len(joined[new]) > 1 or unsure):
            faults.append(
                f'The caller {caller} has sent studies with the issuer "{issuer}", which were a '
                f"site of their own and would now join {new}. In its [[callers]] entry, add "
                f'issuers = {{ "{issuer}" = "{site}" }} to keep them apart, or '
                f'issuers = {{ "{issuer}" = "{choice}" }} if they are one site.'
            )
    if faults:
        raise DeclinedError(" ".join(["this upgrade would join sites.", *faults]))


def _move(session: Session, origin: Origin, new: str) -> None:
    site, caller, issuer = origin
    moved = select(Study).filter_by(site=site, caller=caller, issuer=issuer).subquery()
    for table in (Change, AuditEntry):
        own = table.study_uid.in_(select(moved.c.uid))
        session.execute(update(table).where(own).values(site=new))
    studies = update(Study).filter_by(site=site, caller=caller, issuer=issuer)
    session.execute(studies.values(site=new, updated_at=Study.updated_at))
