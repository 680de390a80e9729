"""Pages of studies. Each is one walk along an index, however deep the page lies."""

import re
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from sqlalchemy import ColumnElement, func, select, tuple_
from sqlalchemy.orm import Session

from lobewise_services.access.tokens import at_site
from lobewise_services.store.search import fold
from lobewise_services.store.tables import Status, Study

CURSOR_PATTERN = r"^[0-9]{1,18}_-?[0-9]{1,3}(\.[0-9]{1,20})?(e-[0-9]{1,3})?$"


class Order(StrEnum):
    NEWEST = "newest"
    SEVERITY = "severity"
    URGENT = "urgent"


@dataclass(frozen=True)
class Filters:
    site: str | None = None
    accession_number: str | None = None
    patient_id: str | None = None
    status: Status | None = None
    search: str = ""
    signed: bool | None = None
    fetched: bool | None = None
    urgent: bool | None = None
    date_from: date | None = None
    date_to: date | None = None


def list_studies(
    session: Session, filters: Filters, order: Order, cursor: str | None, limit: int
) -> tuple[list[Study], str | None]:
    """One page, and the cursor of the next if there is one."""
    query = select(Study).where(at_site(Study.site, filters.site), *_matching(filters.search))
    for name in ("accession_number", "patient_id", "status", "fetched", "urgent"):
        if (value := getattr(filters, name)) is not None:
            query = query.filter_by(**{name: value})
    if filters.signed is not None:
        signed = func.coalesce(Study.verified_version == Study.version, False)
        # No one has been asked to read a fetched study.
        query = query.where(signed if filters.signed else ~signed & ~Study.fetched)
        if not filters.signed and filters.status is None:  # A skipped one would wait for ever.
            query = query.where(Study.status != Status.SKIPPED)
    if filters.date_from or filters.date_to:
        days = (filters.date_from or date.min, filters.date_to or date.max)
        first, final = (str(day).replace("-", "") for day in days)
        query = query.where(Study.study_date.between(first, final))
    leading = Study.urgent if order is Order.URGENT else Study.lesion_percent
    key = (Study.id,) if order is Order.NEWEST else (leading, Study.id)
    if cursor is not None:
        last_id, _, figure = cursor.partition("_")
        last = (bool(float(figure)) if order is Order.URGENT else float(figure), int(last_id))
        query = query.where(tuple_(*key) < last[-len(key) :])
    studies = list(session.scalars(query.order_by(*(c.desc() for c in key)).limit(limit + 1)))
    if len(studies) <= limit:
        return studies, None
    return studies[:limit], cursor_after(studies[limit - 1], order)


def cursor_after(study: Study, order: Order = Order.SEVERITY) -> str:
    """Both sort keys, in digits that read back exactly."""
    return f"{study.id}_{float(study.urgent if order is Order.URGENT else study.lesion_percent)!r}"


def sites(session: Session) -> list[str]:
    return list(session.scalars(select(Study.site).distinct().order_by(Study.site)))


def _matching(search: str) -> list[ColumnElement[bool]]:
    """Each word is part of the patient's name or ID, or of the accession number."""
    words = dict.fromkeys(re.findall(r"[^\s,^]+", fold(search)))
    return [Study.search_text.contains(word, autoescape=True) for word in words]
