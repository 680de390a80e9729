"""Removing a whole study on request, and what is left behind."""

import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select

from lobewise.diagnosis.revision import reworded
from lobewise_services.store.database import Store
from lobewise_services.store.files import remove_folder
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study, read_report
from lobewise_services.store.tables import (
    Erasure,
    Fetch,
    Heartbeat,
    ReportVersion,
    Study,
    now,
)
from lobewise_services.studies.patients import relatives
from lobewise_services.studies.priors import quotes, quoting, refresh_comparison

# Longer than any upload or analysis.
LEFTOVER_AGE = timedelta(days=1)
COMPARISON_REMOVED = "A comparison with an earlier study was removed when that study was erased."


@dataclass(frozen=True)
class SignedReport:
    study_instance_uid: str
    accession_number: str
    version: int


def erase(store: Store, uid: str) -> list[SignedReport]:
    """Remove a study with its files, reports, journal, changes and deliveries.

    Returns the signed reports that quote its figures. What was signed never changes.
    """
    with store.write() as session:
        study = find_study(session, uid)
        # All are locked, so that no comparison with this one is published meanwhile.
        relatives(session, study, lock=True)
        others = quoting(session, study)
        session.execute(delete(Fetch).filter_by(study_uid=uid))
        session.add(Erasure(folder=study.folder))
        session.delete(study)
        session.flush()
        signed, drawn = [], []
        for other in others:
            refresh_comparison(session, store.settings, other, "its prior was erased")
            query = select(ReportVersion).filter_by(study_id=other.id).order_by("version")
            versions = [version for version in session.scalars(query) if quotes(version, uid)]
            for version in versions:
                if version.verified:
                    signed.append(SignedReport(other.uid, other.accession_number, version.version))
                    still = f"Signed version {version.version} quotes a study that has been erased."
                    record(session, other, "prior_erased", still)
                else:
                    drawn.append(remove_comparison(store, other, version))
            if not all(version.verified for version in versions):
                record(session, other, "comparison_removed", COMPARISON_REMOVED)
    # The forms go a second time, in case one was drawn again before the commit.
    for path in [store.folder(study.folder).path, *drawn]:
        remove_folder(path)
    if store.engine.dialect.name == "sqlite":
        # The deleted rows are zeroed in the database, but their old pages linger in its log.
        with closing(store.engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return signed


def remove_comparison(store: Store, study: Study, version: ReportVersion) -> Path:
    """Take an erased study's figures out of an unsigned version. Returns its forms' folder."""
    report = read_report(version)
    without = {
        "change": None,
        "warnings": (*report.warnings, COMPARISON_REMOVED),
        # The forms' UIDs follow from this, and one UID must never have two contents.
        "created_at": report.created_at + timedelta(microseconds=1),
    }
    version.body = reworded(report.model_copy(update=without)).model_dump_json()
    version.prior_uid = None
    remove_folder(folder := store.folder(study.folder).version(version.version))
    return folder


def remove_leftovers(store: Store) -> None:
    """What killed processes left, and what running ones wrote to a study as it was erased."""
    with store.read() as session:
        erased = list(session.scalars(select(Erasure.folder)))
    for name in erased:
        remove_folder(store.folder(name).path)
    for path in store.spool.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > LEFTOVER_AGE.total_seconds():
                remove_folder(path) if path.is_dir() else path.unlink()
    with store.write() as session:
        session.execute(delete(Erasure).where(Erasure.at < now() - LEFTOVER_AGE))
        session.execute(delete(Heartbeat).where(Heartbeat.seen_at < now() - LEFTOVER_AGE))
