"""Finding a study, its series and its report versions."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.report.model import Report
from lobewise_services.errors import NotFoundError
from lobewise_services.store.tables import ReportVersion, Series, Study


def find_study(session: Session, uid: str, lock: bool = False) -> Study:
    """With `lock`, other writers of this study wait until the transaction ends."""
    query = select(Study).where(Study.uid == uid)
    study = session.scalar(query.with_for_update() if lock else query)
    if study is None:
        raise NotFoundError("there is no such study")
    return study


def lock_study(session: Session, study_id: int) -> Study | None:
    """None once the study has been erased."""
    return session.get(Study, study_id, with_for_update=True)


def find_version(session: Session, study: Study, number: int | None = None) -> ReportVersion:
    """One version of the study's report: by default, the current one."""
    wanted = ReportVersion.version == (study.version if number is None else number)
    version = session.scalar(select(ReportVersion).filter_by(study_id=study.id).where(wanted))
    if version is None:
        raise NotFoundError("there is no such report version")
    return version


def read_report(version: ReportVersion) -> Report:
    return Report.model_validate_json(version.body)


def series_of(session: Session, study: Study) -> list[Series]:
    """Best first."""
    query = select(Series).filter_by(study_id=study.id)
    return list(session.scalars(query.order_by(Series.rank.nulls_last(), Series.uid)))
