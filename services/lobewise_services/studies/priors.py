"""Comparing a study with the same patient's previous one."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import supersede
from lobewise.findings.change import compare
from lobewise.report.model import Report
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import PriorSearch, ReportVersion, Study
from lobewise_services.studies.details import Likeness, details_of, real_id
from lobewise_services.studies.patients import relatives, same_patient
from lobewise_services.studies.versions import add_version, revision_of

EARLIER_REPORTED = "an earlier study was reported"
OUTDATED = "the comparison was brought up to date"
NO_PRIOR = "the study that it was compared with proved not to be its prior"


def performed(study: Study) -> tuple[str, str]:
    return study.study_date, study.study_time[:6].ljust(6, "0")


def is_earlier(one: Study, other: Study) -> bool:
    return bool(one.study_date and other.study_date) and performed(one) < performed(other)


def earlier_studies(session: Session, study: Study) -> list[tuple[Study, Likeness]]:
    """Those with a report that are, or may be, this patient's. The latest first."""
    found = [x for x in relatives(session, study) if x[0].version and is_earlier(x[0], study)]
    return sorted(found, key=lambda pair: (performed(pair[0]), pair[0].id), reverse=True)


def previous_report(session: Session, study: Study) -> Report | None:
    """On the patient's latest earlier study that shows the lungs, else on their latest."""
    latest = None
    for earlier, alike in earlier_studies(session, study):
        if alike is Likeness.SAME:
            report = read_report(find_version(session, earlier))
            if report.coverage != "partial":
                return report
            latest = latest or report
    return latest


def compared(session: Session, study: Study, report: Report) -> Report:
    """The report with its comparison as things stand."""
    earlier = previous_report(session, study)
    return compare(report, earlier) if earlier else report.model_copy(update={"change": None})


def is_outdated(session: Session, study: Study) -> bool:
    report = read_report(find_version(session, study))
    return compared(session, study, report).change != report.change


def refresh_comparison(
    session: Session,
    settings: Settings,
    study: Study,
    cause: str,
    even_signed: bool = False,
    author: str | None = None,
) -> bool:
    """Give a locked study a new version if its comparison is out of date, and say whether."""
    if study.version is None or study.amendment:  # The version on its way is compared afresh.
        return False
    if (study.version == study.verified_version and not even_signed) or not is_outdated(
        session, study
    ):
        return False
    base = find_version(session, study)
    report = read_report(base)
    revised = supersede(compared(session, study, report), report, cause)
    add_version(session, settings, study, revised, revision_of(base, cause, author))
    return True


def quoting(session: Session, study: Study) -> list[Study]:
    """The studies, locked, of which some version was compared with this one."""
    ids = select(ReportVersion.study_id).filter_by(prior_uid=study.uid)
    query = select(Study).where(Study.id.in_(ids)).order_by(Study.id)
    return list(session.scalars(query.with_for_update()))


def update_later_studies(store: Store, study: Study) -> None:
    """After a new version: a PACS often sends the prior late, or moves it to another patient.

    A signed report is left as it is, unless it quotes someone else's figures.
    """
    with store.write() as session:
        # Those without a report are locked too, since another worker may be publishing one.
        own = [x for x in same_patient(session, study, lock=True) if is_earlier(study, x)]
        for later in own:
            refresh_comparison(session, store.settings, later, EARLIER_REPORTED)
        for other in quoting(session, study):
            if other not in own and find_version(session, other).prior_uid == study.uid:
                refresh_comparison(session, store.settings, other, NO_PRIOR, True)


def plan_prior_searches(session: Session, settings: Settings, study: Study) -> None:
    """`fetching` takes it from here. A fetched study asks for none, or one would lead to all."""
    if not study.fetched and study.study_date and real_id(details_of(study)):
        for source in settings.sources:
            if source.priors and source.site == study.site:
                session.merge(PriorSearch(study_id=study.id, source=source.name, candidates=None))
