"""Publishing report versions."""

from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import reworded
from lobewise.report.model import Report
from lobewise_services.errors import StaleVersionError
from lobewise_services.settings import Settings
from lobewise_services.store.journal import announce, record
from lobewise_services.store.tables import ReportVersion, Status, Study, TrendQuote
from lobewise_services.studies.models import without_withdrawn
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
    if not version.verified:  # What a reader has signed is stored as they saw it.
        report = without_withdrawn(session, study.site, report)
    named = report.model_copy(update={"site_name": settings.name_of(study.site)})
    version.body = reworded(named).model_dump_json()
    version.prior_uid = report.change.study_instance_uid if report.change else None
    session.add(version)
    for earlier in report.change.earlier if report.change else ():
        session.merge(TrendQuote(prior_uid=earlier.study_instance_uid, study_id=study.id))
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
