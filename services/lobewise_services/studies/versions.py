"""Publishing report versions."""

from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import reworded
from lobewise.report.model import Report
from lobewise_services.errors import StaleVersionError
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.journal import announce, record
from lobewise_services.store.studies import find_study, find_version, read_report
from lobewise_services.store.tables import ReportVersion, Status, Study
from lobewise_services.studies.outbox import plan_deliveries


def add_version(
    session: Session, settings: Settings, study: Study, report: Report, version: ReportVersion
) -> None:
    """Make a report the current one of a locked study. `version` says where it came from.

    The version, its entry on the change feed and its deliveries are one transaction.
    """
    require_version(study, report.version - 1 or None)
    version.study_id = study.id
    version.version = study.version = report.version
    version.verified = report.verification is not None
    version.body = reworded(report).model_dump_json()
    session.add(version)
    if version.verified:
        study.verified_version = report.version
    percent = report.lungs.lesion_percent
    study.lesion_percent = -1 if percent is None else percent
    study.severity_score = report.lungs.severity_score
    study.replaceable = False
    record(
        session, study, "reported", f"Version {report.version}: {version.cause}.", version.author
    )
    plan_deliveries(session, settings, study, version)
    announce(session, study, Status.REPORTED)


def publish_revision(
    store: Store, uid: str, expected_version: int, report: Report, cause: str, actor: str
) -> None:
    """Publish a reader's version, which shares the masks and features of the one it replaces."""
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        require_version(study, expected_version)
        base = find_version(session, study)
        # The study that it was compared with may have been erased since the reader's copy was read.
        stored = read_report(base)
        report = report.model_copy(update={"change": stored.change, "warnings": stored.warnings})
        add_version(session, store.settings, study, report, revision_of(base, cause, actor))


def revision_of(base: ReportVersion, cause: str, author: str | None = None) -> ReportVersion:
    return ReportVersion(
        cause=cause,
        author=author,
        series_uid=base.series_uid,
        fingerprint=base.fingerprint,
        instances=base.instances,
        analysis=base.analysis,
    )


def require_version(study: Study, expected: int | None) -> None:
    if study.version != expected:
        raise StaleVersionError(f"the report has changed: it is now at version {study.version}")
