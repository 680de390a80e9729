"""One analysis: what a worker is assigned, and what becomes of its result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.diagnosis.revision import supersede
from lobewise.report.model import ReaderInput, Report
from lobewise.volume.choice import Verdict
from lobewise.volume.header import InstanceHeader
from lobewise_services.store.database import Store
from lobewise_services.store.files import StudyFolder, flush, remove_folder
from lobewise_services.store.journal import count, record
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import ReportVersion, Series, Study, now
from lobewise_services.studies.choice import Action, explain_series, plan_study
from lobewise_services.studies.details import details_of, news
from lobewise_services.studies.leases import Lease, leased_study
from lobewise_services.studies.priors import compared, plan_prior_searches, update_later_studies
from lobewise_services.studies.reissue import CORRECTED, Reissue, carry_over
from lobewise_services.studies.series import index_study, series_headers
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.unreported import refuse_rerun
from lobewise_services.studies.versions import add_version

MASK_LEFT_BEHIND = "A reader corrected the lesion mask of another series. It was not applied here."


Rescore = Callable[[Report, ReaderInput], Report]


@dataclass(frozen=True)
class Assignment:
    """One series to analyse. The rows are as they were when the work began."""

    lease: Lease
    study: Study
    series: Series
    folder: StudyFolder
    headers: dict[Path, InstanceHeader]
    warnings: list[str]
    new_mask: Path | None  # Just given by a reader.
    kept_mask: Path | None  # In use since an earlier version on this series.
    # With a new mask: the current version, if it was made from these very files.
    corrects: ReportVersion | None
    queue_s: float
    new_mask_cause: str = "a reader corrected the masks"

    @property
    def output(self) -> Path:
        """Named after the lease, so that two runs of one study never share a file."""
        return self.folder.analysis(self.lease.token)


def begin(store: Store, lease: Lease) -> Assignment | Reissue | None:
    with store.write() as session:
        if (study := leased_study(session, lease)) is None:
            return None
        plan = plan_study(session, store.settings, study)
        if plan.action is Action.REISSUE:
            return Reissue(lease, study, find_version(session, study), store.folder(study.folder))
        if plan.action is not Action.ANALYZE or plan.series is None:
            advance(session, study, Trigger.SERIES_SET_ASIDE)
            return None
    series, folder = plan.series, store.folder(study.folder)
    with store.read() as session:
        current = find_version(session, study) if study.correction else None
        headers, warnings = series_headers(session, study, folder, series)
        versions = select(ReportVersion.series_uid, ReportVersion.analysis)
        history = session.execute(versions.filter_by(study_id=study.id).order_by("version")).all()
    masks = {uid: folder.corrected(name) for uid, name in history}
    kept = {uid: mask for uid, mask in masks.items() if mask.exists()}
    new = (
        {study.correction_series_uid: folder.corrections / study.correction}
        if study.correction
        else {}
    )
    if (kept or new) and series.uid not in {*kept, *new}:
        warnings.append(MASK_LEFT_BEHIND)
    queue_s = (now() - (study.queued_at or now())).total_seconds()
    return Assignment(
        lease,
        study,
        series,
        folder,
        headers,
        warnings,
        new.get(series.uid),
        kept.get(series.uid),
        current if current and current.fingerprint == series.fingerprint else None,
        queue_s,
    )


def still_wanted(session: Session, store: Store, study: Study, job: Assignment) -> bool:
    """Whether these very files and details are still the ones to report. If not, the run ends."""
    best = plan_study(session, store.settings, study).series
    corrected = news(details_of(study), details_of(job.study))
    if best and best.fingerprint == job.series.fingerprint and not corrected:
        return True
    advance(session, study, Trigger.SERIES_SET_ASIDE)
    return False


def record_verdict(store: Store, job: Assignment, verdict: Verdict, reason: str) -> bool:
    """Note what the pixels showed. True if this series is still the best there is to report."""
    index_study(store, job.study)
    with store.write() as session:
        if (study := leased_study(session, job.lease)) is None:
            return False
        series = session.get(Series, (study.id, job.series.uid))
        if series and series.fingerprint == job.series.fingerprint and series.verdict != verdict:
            series.verdict, series.verdict_reason = verdict, reason
            series.reason = f"{series.header_reason} {reason}"
            record(session, study, "declined" if verdict is Verdict.DECLINED else "cut_off", reason)
        return still_wanted(session, store, study, job)


def refuse_mask(store: Store, job: Assignment, reason: str) -> None:
    with store.write() as session:
        if study := leased_study(session, job.lease):
            refuse_rerun(session, study, f"The corrected mask was not used. {reason}")


def publish(
    store: Store, job: Assignment, report: Report, rescore: Rescore, timings_s: dict[str, float]
) -> int | None:
    """Make the next version from the files in `job.output`, and return its number.

    None if the result is no longer wanted: the lease has gone, or the images have changed.
    """
    for path in [*job.output.glob("*"), job.output, job.folder.analyses, job.folder.path]:
        flush(path)
    index_study(store, job.study)
    with store.write() as session:
        study = leased_study(session, job.lease)
        if study is None or not still_wanted(session, store, study, job):
            return None
        # Under the lock, so that what a reader said during the analysis is kept too.
        current = find_version(session, study) if study.version else None
        cause = CORRECTED if study.amendment else cause_of(job, current)
        if current:
            replaced = read_report(current)
            report, reader = carry_over(session, store, study, report, replaced.reader)
            report = supersede(rescore(report, reader), replaced, cause)
        else:
            plan_prior_searches(session, store.settings, study)
        report = compared(session, study, report)
        since = study.queued_at if study.rerun else study.last_received_at
        total_s = (now() - (since or now())).total_seconds()
        version = ReportVersion(
            cause=cause,
            author=study.correction_author if job.new_mask else None,
            series_uid=job.series.uid,
            fingerprint=job.series.fingerprint,
            instances=job.series.instances,
            analysis=job.output.name,
            timings={"queue": job.queue_s, **timings_s, "total": total_s},
        )
        study.correction, study.rerun, study.attempts = None, False, 0
        explain_series(session, study, job.series.uid)
        add_version(session, store.settings, study, report, version)
        for stage, seconds in (version.timings or {}).items():
            count(session, f"stage_seconds:{stage}", seconds)
            count(session, f"stage_runs:{stage}")
        advance(session, study, Trigger.PUBLISHED)
    update_later_studies(store, study)
    return report.version


def cause_of(job: Assignment, current: ReportVersion | None) -> str:
    if current is None:
        return "first analysis"
    if job.new_mask:
        return job.new_mask_cause
    if current.series_uid != job.series.uid:
        return "a better series arrived"
    return "run again on request" if job.study.rerun else "more slices arrived"


def remove_unused_analyses(store: Store, job: Assignment | Reissue) -> None:
    """Remove analyses that no version uses, such as a killed worker's, and outdated views."""
    with store.read() as session:
        # Listed before the study is read, so that a later run's folder is never taken for junk.
        present = list(job.folder.analyses.glob("*"))
        study = session.get(Study, job.study.id)
        versions = select(ReportVersion.analysis).filter_by(study_id=job.study.id)
        used = session.scalars(versions.order_by(ReportVersion.version)).all()
        running = study.lease if study else None
    if study is None:
        remove_folder(job.folder.path)
    for path in present:
        if path.name not in (running, *used[-1:]):
            remove_folder(job.folder.view(path.name) if path.name in used else path)
