"""Comparing a study with the same patient's previous one."""

from sqlalchemy import select, union
from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import supersede
from lobewise.findings.change import compare
from lobewise.report.model import Earlier, Report
from lobewise_services.settings import Settings
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import PriorSearch, ReportVersion, Study, TrendQuote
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


def compared(session: Session, study: Study, report: Report) -> Report:
    """The report with its comparison and its trend as things stand.

    It is compared with the latest earlier study that shows the lungs, else with the latest.
    """
    priors = [
        read_report(find_version(session, earlier))
        for earlier, alike in earlier_studies(session, study)
        if alike is Likeness.SAME
    ]
    if not priors:
        return report.model_copy(update={"change": None})
    previous, *others = [prior for prior in priors if prior.coverage != "partial"] or priors[:1]
    change = compare(report, previous).change
    trend = tuple(
        Earlier(
            study_instance_uid=each.study_instance_uid,
            performed_on=each.study.performed_on,
            lungs=each.lungs,
        )
        for each in reversed(others)
    )
    return report.model_copy(
        update={"change": change and change.model_copy(update={"earlier": trend})}
    )


def quotes(version: ReportVersion, uid: str) -> bool:
    """Whether a version holds another study's figures, as its comparison or in its trend."""
    change = read_report(version).change if uid in version.body else None
    quoted = [change.study_instance_uid] if change else []
    quoted += [each.study_instance_uid for each in change.earlier] if change else []
    return uid in (version.prior_uid, *quoted)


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
    """The studies, locked, of which some version quotes this one."""
    ids = select(ReportVersion.study_id).filter_by(prior_uid=study.uid)
    in_trends = select(TrendQuote.study_id).filter_by(prior_uid=study.uid)
    query = select(Study).where(Study.id.in_(union(ids, in_trends))).order_by(Study.id)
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
            if other not in own and quotes(find_version(session, other), study.uid):
                refresh_comparison(session, store.settings, other, NO_PRIOR, True)


def plan_prior_searches(session: Session, settings: Settings, study: Study) -> None:
    """`fetching` takes it from here. A fetched study asks for none, or one would lead to all."""
    if not study.fetched and study.study_date and real_id(details_of(study)):
        for source in settings.sources:
            if source.priors and source.site == study.site:
                session.merge(PriorSearch(study_id=study.id, source=source.name, candidates=None))
