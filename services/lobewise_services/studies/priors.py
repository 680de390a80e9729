"""Comparing a study with the same patient's previous one."""

from sqlalchemy import select, tuple_
from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import supersede
from lobewise.findings.change import compare
from lobewise.report.model import Report
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import Study
from lobewise_services.studies.patients import same_patient
from lobewise_services.studies.versions import add_version, revision_of

PERFORMED = tuple_(Study.study_date, Study.study_time)
EARLIER_REPORTED = "an earlier study was reported"


def previous_report(session: Session, study: Study) -> Report | None:
    """The report on the patient's latest earlier study."""
    if not study.study_date:
        return None
    earlier = session.scalar(
        select(Study)
        .where(
            same_patient(study),
            Study.version.is_not(None),
            Study.study_date != "",
            (study.study_date, study.study_time) > PERFORMED,
        )
        .order_by(Study.study_date.desc(), Study.study_time.desc())
        .limit(1)
    )
    return read_report(find_version(session, earlier)) if earlier else None


def update_later_studies(store: Store, study: Study) -> None:
    """A PACS often sends the prior after the current study. A signed report is left as it is."""
    if not study.study_date:
        return
    later = select(Study).where(
        same_patient(study), (study.study_date, study.study_time) < PERFORMED
    )
    with store.write() as session:
        # Those without a report are locked too, since another worker may be publishing one.
        for each in session.scalars(later.order_by(Study.id).with_for_update()).all():
            if each.version is None or each.version == each.verified_version:
                continue
            base, earlier = find_version(session, each), previous_report(session, each)
            report = read_report(base)
            if earlier and (compared := compare(report, earlier)).change != report.change:
                revised = supersede(compared, report, EARLIER_REPORTED)
                version = revision_of(base, EARLIER_REPORTED)
                add_version(session, store.settings, each, revised, version)
