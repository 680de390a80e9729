"""What each version of a report changed, for the study page."""

from itertools import pairwise

from fastapi import APIRouter
from pydantic import Field
from sqlalchemy import select

from lobewise_gateway.auth import Staff
from lobewise_gateway.context import Shared
from lobewise_gateway.parameters import StudyUid
from lobewise_gateway.problems import documented
from lobewise_gateway.schemas import Schema
from lobewise_services.review.history import word_changes
from lobewise_services.review.masks import why_not_restorable
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import ReportVersion

router = APIRouter(tags=["viewer"], responses=documented(404))


class VersionChanges(Schema):
    version: int
    changes: list[str] = Field(description="Since the version before. Not for programs to parse.")
    restorable: bool = Field(description="It brought masks that `masks/restore` can bring back.")


class History(Schema):
    versions: list[VersionChanges]


@router.get("/api/v1/studies/{study_uid}/history")
def get_history(shared: Shared, caller: Staff, study_uid: StudyUid) -> History:
    """What each version of the report changed, oldest first."""
    with shared.store.read() as session:
        study = caller.find(session, study_uid)
        current = find_version(session, study)
        rows = session.scalars(
            select(ReportVersion).filter_by(study_id=study.id).order_by("version")
        ).all()
    shared.audit.saw(caller, "saw the study", [(study.uid, study.site)])
    folder, latest = shared.store.folder(study.folder), read_report(current)
    read = [(row, read_report(row)) for row in rows]
    return History(
        versions=[
            VersionChanges(
                version=row.version,
                changes=word_changes(earlier, report),
                restorable=(row is before or row.analysis != before.analysis)
                and not why_not_restorable(folder, row, report, current, latest),
            )
            for (before, earlier), (row, report) in pairwise([read[0], *read])
        ]
    )
