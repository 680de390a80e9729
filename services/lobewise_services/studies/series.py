"""Read the headers of newly stored files, and rank the study's series."""

import os
from collections import defaultdict
from hashlib import sha256
from pathlib import Path
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise.volume.choice import rank_series
from lobewise.volume.elements import map_file
from lobewise.volume.header import InstanceHeader, read_header
from lobewise_services.store.database import Store
from lobewise_services.store.files import StudyFolder, locked, make_folder
from lobewise_services.store.journal import count
from lobewise_services.store.studies import find_version, lock_study, series_of
from lobewise_services.store.tables import Instance, Series, Study
from lobewise_services.studies.details import details_of
from lobewise_services.studies.instances import read_tags

Row = dict[str, Any]


def index_study(store: Store, study: Study) -> None:
    """Bring the study's instances and series up to date with its folder."""
    folder = store.folder(study.folder)
    make_folder(folder.images)
    with locked(folder.path / "index.lock"):
        with store.read() as session:
            stored = session.execute(select(Instance.__table__).filter_by(study_id=study.id))
            rows = {row["file"]: dict(row) for row in stored.mappings()}
        mended = len(list(folder.replaced.glob("*")))
        fresh = [
            describe(study, Path(entry.path))
            for entry in os.scandir(folder.images)
            if entry.name not in rows
            or (mended and rows[entry.name]["modified_ns"] != entry.stat().st_mtime_ns)
        ]
        if not fresh:
            return
        outdated = [row["file"] for row in fresh if row["file"] in rows]
        touched = {row["series_uid"] for row in [*fresh, *(rows[file] for file in outdated)]}
        rows |= {row["file"]: row for row in fresh}
        series = summarize(study, list(rows.values()), mended)
        with store.write() as session:
            if (current := lock_study(session, study.id)) is None:
                return
            keep_fingerprints(session, current, series, touched, mended)
            gone = delete(Instance).filter_by(study_id=study.id)
            session.execute(gone.where(Instance.file.in_(outdated)))
            session.execute(insert(Instance.__table__), fresh)  # type: ignore[arg-type]
            save_series(session, study, series)
            count(session, "instances_stored", len(fresh))


def describe(study: Study, path: Path) -> Row:
    status = path.stat()
    row: Row = {"study_id": study.id, "file": path.name, "size": status.st_size}
    row |= {"modified_ns": status.st_mtime_ns, "header": None, "problem": None}
    try:
        header = read_header(path)
    except DeclinedError as problem:
        return row | {"series_uid": series_of_broken_file(path), "problem": str(problem)}
    return row | {"series_uid": header.series_instance_uid, "header": header.model_dump_json()}


def series_of_broken_file(path: Path) -> str:
    try:
        return read_tags(map_file(path)).series_uid
    except DeclinedError:  # It was whole enough at intake, so it has been damaged on disk.
        return ""


def summarize(study: Study, rows: list[Row], mended: int) -> list[Series]:
    members = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["file"]):
        members[row["series_uid"]].append(row)
    series = {
        uid: Series(
            study_id=study.id,
            uid=uid,
            instances=len(files),
            # A stored file changes only when it is mended, so names and sizes stand for content.
            fingerprint=sha256(
                repr([mended, [(row["file"], row["size"]) for row in files]]).encode()
            ).hexdigest(),
            rank=None,
            gap_free=False,
            header_reason=next((row["problem"] for row in files if row["problem"]), ""),
        )
        for uid, files in members.items()
    }
    headers = [InstanceHeader.model_validate_json(row["header"]) for row in rows if row["header"]]
    for header in {header.series_instance_uid: header for header in headers}.values():
        described = series[header.series_instance_uid]
        described.modality = header.modality.replace("\0", "")
        described.description = header.series_description.replace("\0", "")
    for rank, ranked in enumerate(rank_series(headers)):
        each = series[ranked.series_instance_uid]
        each.rank, each.gap_free = rank if ranked.usable else None, ranked.gap_free
        each.header_reason = f"{ranked.reason} {each.header_reason}".strip()
    return list(series.values())


def keep_fingerprints(
    session: Session, study: Study, series: list[Series], touched: set[str], mended: int
) -> None:
    """A series stays the same while its own files do, whatever is mended beside it.

    So does the reported one when it comes again whole after retention, in whatever encoding.
    """
    known = {each.uid: each.fingerprint for each in series_of(session, study)}
    current = find_version(session, study) if study.version else None
    reported = current and (current.series_uid, current.instances)
    for each in series:
        if each.uid not in touched and known.get(each.uid):
            each.fingerprint = known[each.uid]
        elif current and not mended and (each.uid, each.instances) == reported:
            each.fingerprint = current.fingerprint


def save_series(session: Session, study: Study, series: list[Series]) -> None:
    known = {each.uid: each for each in series_of(session, study)}
    for each in series:
        old = known.pop(each.uid, None)
        if old is None or old.fingerprint != each.fingerprint:
            each.verdict = each.verdict_reason = None
            each.reason = each.header_reason
        session.merge(each)
    for emptied in known.values():  # Its files were mended into another series.
        if emptied.fingerprint:
            session.delete(emptied)


def series_headers(
    session: Session, study: Study, folder: StudyFolder, series: Series
) -> tuple[dict[Path, InstanceHeader], list[str]]:
    """What `load_series` takes: each file's header, and a warning about those that have none.

    The files stay as they came, so the study's own details take the place of theirs.
    """
    own = {"identity": details_of(study)}
    query = select(Instance).filter_by(study_id=series.study_id, series_uid=series.uid)
    instances = session.scalars(query.order_by(Instance.file)).all()
    headers = {
        folder.images / each.file: InstanceHeader.model_validate_json(each.header).model_copy(
            update=own
        )
        for each in instances
        if each.header
    }
    problems = [each.problem for each in instances if each.problem]
    left_out = f"{len(problems)} of the series' files could not be read and were left out."
    return headers, [f"{left_out} {problems[0]}"] if problems else []
