"""Pages of studies. Each is one walk along an index, however deep the page lies."""

import re
from dataclasses import dataclass
from enum import StrEnum

from sqlalchemy import ColumnElement, func, or_, select, tuple_
from sqlalchemy.orm import Session

from lobewise_services.access.tokens import at_site
from lobewise_services.store.tables import Status, Study

CURSOR_PATTERN = r"^[0-9]{1,18}_-?[0-9]{1,3}(\.[0-9]{1,20})?(e-[0-9]{1,3})?$"


class Order(StrEnum):
    NEWEST = "newest"
    SEVERITY = "severity"


@dataclass(frozen=True)
class Filters:
    site: str | None = None
    accession_number: str | None = None
    patient_id: str | None = None
    status: Status | None = None
    search: str = ""
    signed: bool | None = None
    fetched: bool | None = None


def list_studies(
    session: Session, filters: Filters, order: Order, cursor: str | None, limit: int
) -> tuple[list[Study], str | None]:
    """One page, and the cursor of the next if there is one."""
    query = select(Study).where(at_site(Study.site, filters.site), *_matching(filters.search))
    for name in ("accession_number", "patient_id", "status", "fetched"):
        if (value := getattr(filters, name)) is not None:
            query = query.filter_by(**{name: value})
    if filters.signed is not None:
        signed = func.coalesce(Study.verified_version == Study.version, False)
        # No one has been asked to read a fetched study.
        query = query.where(signed if filters.signed else ~signed & ~Study.fetched)
    key = (Study.id,) if order is Order.NEWEST else (Study.lesion_percent, Study.id)
    if cursor is not None:
        last_id, _, last_percent = cursor.partition("_")
        last = (float(last_percent), int(last_id))
        query = query.where(tuple_(*key) < last[-len(key) :])
    studies = list(session.scalars(query.order_by(*(c.desc() for c in key)).limit(limit + 1)))
    if len(studies) <= limit:
        return studies, None
    return studies[:limit], cursor_after(studies[limit - 1])


def cursor_after(study: Study) -> str:
    """Both sort keys, in digits that read back exactly."""
    return f"{study.id}_{float(study.lesion_percent)!r}"


def _matching(search: str) -> list[ColumnElement[bool]]:
    """Each word is part of the patient's name or ID, or of the accession number."""
    text = Study.patient_name + " " + Study.patient_id + " " + Study.accession_number
    return [
        or_(*(text.icontains(spelling, autoescape=True) for spelling in _spellings(word)))
        for word in re.findall(r"[^\s,^]+", search)
    ]


def _spellings(word: str) -> list[str]:
    """SQLite folds the case of ASCII letters only."""
    return [word] if word.isascii() else [word, word.lower(), word.upper(), word.title()]
