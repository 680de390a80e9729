"""Bringing in one study that an archive has named."""

import re

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from lobewise.volume.header import PatientStudy
from lobewise_services.fetching.archive import Archive, FetchError
from lobewise_services.fetching.dimse import DimseArchive
from lobewise_services.fetching.web import WebArchive
from lobewise_services.settings import DicomSource, Source
from lobewise_services.store.database import MEGABYTE, Store
from lobewise_services.store.tables import AuditEntry, Fetch, Study, now
from lobewise_services.studies.sites import is_foreign, named_sites

RESERVES_KEPT = 5  # Fetching stops well before new studies would be refused.
_CHEST = re.compile(r"chest|thora|t[oó]ra[xc]|lung|pulm|poumon|hrct|ctpa|\b(cap|tap|pe)\b|body|胸")
_ELSEWHERE = re.compile(
    r"head|brain|skull|crani|cerebr|sch[aä]del|kopf|sinus|orbit|neck|spine|abdom|pelvi|becken"
    r"|liver|renal|kidney|\b(kub|hip|knee|ankle|foot|wrist|hand|elbow|shoulder)\b"
)


class NoRoomError(FetchError):
    def __init__(self) -> None:
        super().__init__(f"less than {RESERVES_KEPT} times min_free_disk_mb is free")


def open_archive(store: Store, source: Source) -> Archive:
    if isinstance(source, DicomSource):
        return DimseArchive(store, source)
    return WebArchive(store, source)


def may_show_chest(details: PatientStudy) -> bool:
    """Only a description that names another part, and not the chest, rules a study out."""
    description = details.study_description.casefold().replace("_", " ")
    return bool(_CHEST.search(description)) or not _ELSEWHERE.search(description)


def of_another_site(store: Store, source: Source, details: PatientStudy) -> bool:
    """An archive that several sites share answers with the patients of them all."""
    with store.read() as session:
        named = named_sites(session, store.settings)
    return is_foreign(store.settings, details.issuer_of_patient_id, source.site, named)


def stored(session: Session, uid: str) -> Study | None:
    return session.scalar(select(Study).filter_by(uid=uid))


def is_unfinished(session: Session, study: Study) -> bool:
    return study.fetched and session.get(Fetch, study.uid) is not None


def was_erased(session: Session, uid: str) -> bool:
    """An operator's erasure is not undone by fetching."""
    erased = exists().where(AuditEntry.study_uid == uid, AuditEntry.action == "erased")
    return bool(session.scalar(select(erased)))


def fetch_study(store: Store, source: Source, uid: str, deliver: bool = False) -> bool:
    """False if the archive has sent no CT for it."""
    if store.free_bytes() < RESERVES_KEPT * store.settings.min_free_disk_mb * MEGABYTE:
        raise NoRoomError
    with store.write() as session:
        session.merge(Fetch(study_uid=uid, site=source.site, deliver=deliver, at=now()))
    open_archive(store, source).retrieve(uid)
    with store.write() as session:
        if stored(session, uid) is None:  # It stays expected: some archives answer, then send.
            return False
        session.execute(delete(Fetch).filter_by(study_uid=uid))
    return True
