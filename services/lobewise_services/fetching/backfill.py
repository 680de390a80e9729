"""Fetch past studies by date or accession number. What has come whole is never fetched again."""

from collections.abc import Iterator
from datetime import date, timedelta
from enum import StrEnum

from lobewise_services.fetching.archive import Found
from lobewise_services.fetching.studies import (
    fetch_study,
    is_unfinished,
    may_show_chest,
    of_another_site,
    open_archive,
    stored,
    was_erased,
)
from lobewise_services.settings import Source
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_study
from lobewise_services.studies.outbox import start_delivering


class Result(StrEnum):
    FETCHED = "fetched"
    WANTED = "would be fetched"
    PRESENT = "already here"
    ERASED = "erased earlier, so left out"
    ANOTHER_SITE = "another site's patient"
    NOT_CHEST = "described as another part of the body"
    NO_CT = "no CT came"
    NOT_FOUND = "no CT study has this accession number"
    FAILED = "failed"


def days(first: date, last: date) -> Iterator[date]:
    return (first + timedelta(days=number) for number in range((last - first).days + 1))


def find_on(store: Store, source: Source, day: date) -> list[Found]:
    """A day at a time, since archives cut a long answer short without saying so."""
    text = day.isoformat().replace("-", "")
    found = open_archive(store, source).find({"StudyDate": text, "ModalitiesInStudy": "CT"})
    return [each for each in found if each.may_have_ct and each.details.study_date == text]


def find_by_accession(store: Store, source: Source, number: str) -> list[Found]:
    found = open_archive(store, source).find({"AccessionNumber": number})
    same = (x for x in found if x.details.accession_number.casefold() == number.casefold())
    return [each for each in same if each.may_have_ct]


def backfill_study(
    store: Store, source: Source, found: Found, *, named: bool, deliver: bool, dry_run: bool
) -> Result:
    """A study that was `named` by its accession number is fetched whatever its description."""
    if of_another_site(store, source, found.details):
        return Result.ANOTHER_SITE
    with store.read() as session:
        study = stored(session, found.uid)
        whole = study is not None and not is_unfinished(session, study)
        if study is None and was_erased(session, found.uid):
            return Result.ERASED
    if study is None and not named and not may_show_chest(found.details):
        return Result.NOT_CHEST
    if dry_run:
        return Result.PRESENT if whole else Result.WANTED
    if not whole and not fetch_study(store, source, found.uid, deliver):
        return Result.NO_CT
    if study and deliver and study.site == source.site:
        with store.write() as session:
            start_delivering(session, store.settings, find_study(session, found.uid, lock=True))
    return Result.PRESENT if whole else Result.FETCHED
