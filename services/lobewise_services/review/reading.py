"""A reader's answers and signature. Each makes a new report version, with no network run."""

from collections.abc import Mapping
from typing import Any

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.revision import SEVERITY, answer, revise, supersede, verify, with_impression
from lobewise.errors import DeclinedError
from lobewise.profiles.table import read_features
from lobewise.report.definitions import SCALES
from lobewise.report.model import ReaderInput, Report
from lobewise.report.signs import Value
from lobewise_services.errors import ConflictError, StaleVersionError, VersionRequiredError
from lobewise_services.settings import ONE_SITE
from lobewise_services.store.database import Store
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study, find_version
from lobewise_services.store.tables import now
from lobewise_services.studies.forms import form_path
from lobewise_services.studies.models import models_in_use, quotes_withdrawn
from lobewise_services.studies.priors import OUTDATED, refresh_comparison
from lobewise_services.studies.reissue import IMPRESSION
from lobewise_services.studies.revisions import publish_revision, require_signable
from lobewise_services.studies.versions import require_version


def record_answers(
    store: Store,
    models: DiagnosisModels,
    uid: str,
    seen_version: int | None,
    actor: str,
    *,
    signs: Mapping[str, Any] | None = None,
    clinical: Mapping[str, Any] | None = None,
) -> None:
    """Score again. Answers that add nothing leave the report, and its signature, as they are."""
    report = current_report(store, uid, seen_version)
    reader = _without_severity(answer(report.reader, signs, clinical), report)
    cause = "signs from a reader" if clinical is None else "clinical values from a reader"
    if any(getattr(reader, scale) != getattr(report.reader, scale) for scale in SCALES):
        cause = "a reader's conclusion"
    _publish(store, models, uid, report, reader, seen_version, cause, actor)


def record_impression(
    store: Store,
    models: DiagnosisModels,
    uid: str,
    seen_version: int | None,
    actor: str,
    text: str | None,
) -> None:
    report = current_report(store, uid, seen_version)
    reader = with_impression(report.reader, text)
    _publish(store, models, uid, report, reader, seen_version, "a reader's impression", actor)


def _without_severity(reader: ReaderInput, report: Report) -> ReaderInput:
    """A second severity score would stand beside the lobes' own, which no longer add up to it."""
    typed = reader.signs.get(SEVERITY)
    if typed is not None and typed == report.reader.signs.get(SEVERITY):
        return reader
    if typed not in (None, report.lungs.severity_score):
        raise DeclinedError(
            "The severity score is the sum of the lobes' scores, and cannot be typed. Correct the "
            "lesion mask, or give your own estimate in the impression."
        )
    signs = {name: value for name, value in reader.signs.items() if name != SEVERITY}
    return reader.model_copy(update={"signs": signs})


def _publish(
    store: Store,
    models: DiagnosisModels,
    uid: str,
    report: Report,
    reader: ReaderInput,
    seen_version: int | None,
    cause: str,
    actor: str,
) -> None:
    if reader == report.reader:
        return
    if seen_version is None and not _answers(report.reader).items() <= _answers(reader).items():
        raise VersionRequiredError("this would replace a reader's answer")
    with store.read() as session:
        used = models_in_use(session, models, find_study(session, uid).site)
    _rescore(store, used, uid, report, reader, cause, actor)


def _rescore(
    store: Store,
    used: DiagnosisModels,
    uid: str,
    report: Report,
    reader: ReaderInput,
    cause: str,
    actor: str,
) -> None:
    features = read_features(form_path(store, uid, "features.csv", report.version))
    revised = revise(report, features, reader, used, store.settings.prevalence)
    publish_revision(store, uid, report.version, supersede(revised, report, cause), cause, actor)


def sign_report(
    store: Store, models: DiagnosisModels, uid: str, seen_version: int | None, name: str
) -> None:
    report = current_report(store, uid, seen_version)
    if report.verification and report.verification.name == name:
        return
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        require_signable(study)
        outdated = refresh_comparison(session, store.settings, study, OUTDATED, even_signed=True)
        used = models_in_use(session, models, study.site)
    if outdated:
        raise StaleVersionError("the comparison has been brought up to date; read it, then sign")
    if quotes_withdrawn(report, used):
        _rescore(store, used, uid, report, report.reader, "a model's release ended", name)
        raise StaleVersionError("a model in the report is no longer released; read it, then sign")
    cause = "signed by a reader"
    # A site that nothing names is known by its sender's AE title, which is no organisation.
    unnamed = study.site in (ONE_SITE, study.caller)
    organization = store.settings.name_of(study.site) or (None if unnamed else study.site)
    signed = verify(supersede(report, report, cause), name, organization)
    publish_revision(store, uid, report.version, signed, cause, name)


def settle_unconfirmed(
    store: Store,
    models: DiagnosisModels,
    uid: str,
    seen_version: int | None,
    actor: str,
    keep: bool,
) -> None:
    """Confirm or discard what was entered under another patient ID. Newer values stay."""
    report = current_report(store, uid, seen_version)
    with store.read() as session:
        seen = find_study(session, uid)
    if seen.amendment:
        raise ConflictError("the version under the corrected details is on its way")
    if not (seen.unconfirmed_clinical or seen.unconfirmed_outcome):
        raise ConflictError("no values wait for confirmation")
    if keep:
        waiting = dict(seen.unconfirmed_clinical or {})
        impression = waiting.pop(IMPRESSION, None)
        kept = {
            "clinical": waiting | report.reader.clinical,
            "impression": report.reader.impression or impression,
        }
        reader, cause = report.reader.model_copy(update=kept), "values confirmed by a reader"
        _publish(store, models, uid, report, reader, report.version, cause, actor)
    with store.write() as session:
        study = find_study(session, uid, lock=True)
        if study.amendment or study.details_version != seen.details_version:
            raise StaleVersionError("the patient's details have been corrected again")
        if keep and study.unconfirmed_outcome and not study.outcome:
            study.outcome, study.outcome_at = study.unconfirmed_outcome, now()
        study.unconfirmed_clinical = study.unconfirmed_outcome = None
        done = "confirmed" if keep else "discarded"
        record(session, study, done, f"The values from the former patient ID were {done}.", actor)


def current_report(store: Store, uid: str, seen_version: int | None) -> Report:
    """The report that a change will build on, provided that it is the one the reader saw."""
    with store.read() as session:
        study = find_study(session, uid)
        if study.version is None:
            raise ConflictError(f"the study has no report: it is {study.status}")
        if seen_version is not None:
            require_version(study, seen_version)
        return Report.model_validate_json(find_version(session, study).body)


def _answers(reader: ReaderInput) -> dict[str, Value]:
    given = reader.signs | reader.clinical | reader.model_dump(exclude={"signs", "clinical"})
    return {name: value for name, value in given.items() if value is not None}
