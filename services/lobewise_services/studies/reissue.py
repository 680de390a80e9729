"""A report's next version after its patient's details have been corrected."""

import os
from dataclasses import dataclass

from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.revision import revise, supersede
from lobewise.findings.identity import describe_patient, describe_study
from lobewise.profiles.table import read_features
from lobewise.report.model import ReaderInput, Report
from lobewise_services.store.database import Store
from lobewise_services.store.files import StudyFolder, flush, make_folder
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import Amendment, ReportVersion, Study
from lobewise_services.studies.details import details_of, news
from lobewise_services.studies.leases import Lease, leased_study
from lobewise_services.studies.models import models_in_use
from lobewise_services.studies.outbox import sent_under_former_details
from lobewise_services.studies.priors import compared, plan_prior_searches, update_later_studies
from lobewise_services.studies.states import Trigger, advance
from lobewise_services.studies.versions import add_version, revision_of

CORRECTED = "the patient's details were corrected"
IMPRESSION = "impression"  # It may tell the patient's history, so it waits with their values.
WARNING = "The patient's details were corrected after an earlier version."


@dataclass(frozen=True)
class Reissue:
    """What a worker is assigned when only the details have changed."""

    lease: Lease
    study: Study
    base: ReportVersion
    folder: StudyFolder


def publish_reissue(
    store: Store, job: Reissue, models: DiagnosisModels, prevalence: float | None
) -> int | None:
    """None if the lease has gone, or the details have changed once more."""
    from lobewise.forms.reissue import reissue_evidence  # It takes a second to import.

    details = details_of(job.study)
    old, new = job.folder.analysis(job.base.analysis), job.folder.analysis(job.lease.token)
    make_folder(new)
    base = read_report(job.base)
    reissue_evidence(old, new, supersede(base, base, CORRECTED), details)
    for path in sorted(old.rglob("*")):  # The masks, the features and the view are shared.
        if path.is_dir():
            make_folder(new / path.relative_to(old))
        elif not (target := new / path.relative_to(old)).exists():
            os.link(path, target)
    for path in [*new.glob("*"), new]:
        flush(path)
    features = read_features(new / "features.csv")
    with store.write() as session:
        if (study := leased_study(session, job.lease)) is None:
            return None
        if news(details_of(study), details):
            advance(session, study, Trigger.SERIES_SET_ASIDE)
            return None
        current = find_version(session, study)  # With what a reader has said meanwhile.
        replaced = read_report(current)
        named = {"patient": describe_patient(details), "study": describe_study(details)}
        report = replaced.model_copy(update=named)
        report, reader = carry_over(session, store, study, report, replaced.reader)
        used = models_in_use(session, models, study.site)
        report = supersede(revise(report, features, reader, used, prevalence), replaced, CORRECTED)
        version = revision_of(current, CORRECTED)
        version.analysis = new.name
        add_version(session, store.settings, study, compared(session, study, report), version)
        study.attempts = 0
        advance(session, study, Trigger.PUBLISHED)
        if study.rerun:  # That request has yet to be answered.
            advance(session, study, Trigger.RERUN_REQUESTED)
    update_later_studies(store, study)
    return report.version


def carry_over(
    session: Session, store: Store, study: Study, report: Report, reader: ReaderInput
) -> tuple[Report, ReaderInput]:
    """Settle a correction, if there is one, for the version that is about to be added.

    What was seen in the images holds for whoever they show. What was said of the patient may not.
    """
    if study.amendment is None:
        return report, reader
    if study.amendment is Amendment.PATIENT:
        given = {name: value for name, value in reader.clinical.items() if value is not None}
        given |= {IMPRESSION: reader.impression} if reader.impression else {}
        study.unconfirmed_clinical = (study.unconfirmed_clinical or {}) | given or None
        reader = reader.model_copy(update={"clinical": {}, "impression": None})
        plan_prior_searches(session, store.settings, study)
    if sent := sent_under_former_details(session, study):
        record(session, study, "sent_before_correction", sent)
    study.amendment, study.details_version = None, (study.version or 0) + 1
    warnings = [each for each in report.warnings if not each.startswith(WARNING)]
    warnings.append(f"{WARNING} {sent or 'Nothing had been sent under the former ones.'}")
    return report.model_copy(update={"warnings": tuple(warnings)}), reader
