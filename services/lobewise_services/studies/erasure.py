"""Removing a whole study on request, and what is left behind."""

import time
from contextlib import closing, suppress
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import reworded
from lobewise_services.store.database import Store
from lobewise_services.store.files import remove_folder
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study, read_report
from lobewise_services.store.tables import (
    Erasure,
    Heartbeat,
    ReportVersion,
    Study,
    now,
)
from lobewise_services.studies.patients import same_patient

# Longer than any upload or analysis.
LEFTOVER_AGE = timedelta(days=1)
COMPARISON_REMOVED = "A comparison with an earlier study was removed when that study was erased."


def erase(store: Store, uid: str) -> None:
    """Remove a study with its files, reports, journal, changes and deliveries."""
    with store.write() as session:
        study = find_study(session, uid)
        # All are locked, so that no comparison with this one is published meanwhile.
        relatives = select(Study).where(same_patient(study)).order_by(Study.id).with_for_update()
        others = [each for each in session.scalars(relatives) if each is not study]
        find_study(session, uid, lock=True)
        drawn = [path for each in others for path in remove_comparisons(store, session, each, uid)]
        session.add(Erasure(folder=study.folder))
        session.delete(study)
    # The forms go a second time, in case one was drawn again before the commit.
    for path in [store.folder(study.folder).path, *drawn]:
        remove_folder(path)
    if store.engine.dialect.name == "sqlite":
        # The deleted rows are zeroed in the database, but their old pages linger in its log.
        with closing(store.engine.raw_connection()) as connection:
            connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")


def remove_comparisons(store: Store, session: Session, study: Study, erased_uid: str) -> list[Path]:
    """Take an erased study's figures out of another's versions. Returns their forms' folders."""
    folders = []
    quoting = ReportVersion.body.contains(erased_uid, autoescape=True)
    for version in session.scalars(
        select(ReportVersion).filter_by(study_id=study.id).where(quoting)
    ):
        report = read_report(version)
        if report.change and report.change.study_instance_uid == erased_uid:
            without = {"change": None, "warnings": (*report.warnings, COMPARISON_REMOVED)}
            version.body = reworded(report.model_copy(update=without)).model_dump_json()
            folders.append(store.folder(study.folder).version(version.version))
            remove_folder(folders[-1])
    if folders:
        record(session, study, "comparison_removed", COMPARISON_REMOVED)
    return folders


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
