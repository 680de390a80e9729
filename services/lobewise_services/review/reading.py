"""A reader's answers and signature. Each makes a new report version, with no network run."""

from collections.abc import Mapping
from typing import Any

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.revision import answer, revise, supersede, verify
from lobewise.profiles.table import read_features
from lobewise.report.model import ReaderInput, Report
from lobewise.report.signs import CONCLUSION, Value
from lobewise_services.errors import ConflictError
from lobewise_services.store.database import Store
from lobewise_services.store.studies import find_study, find_version
from lobewise_services.store.tables import PENDING
from lobewise_services.studies.forms import form_path
from lobewise_services.studies.versions import publish_revision, require_version


class VersionRequiredError(ConflictError):
    """The request would replace a reader's work, and does not say which version it has seen."""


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
    reader = answer(report.reader, signs, clinical)
    if reader == report.reader:
        return
    if seen_version is None and not _answers(report.reader).items() <= _answers(reader).items():
        raise VersionRequiredError("this would replace a reader's answer")
    features = read_features(form_path(store, uid, "features.csv", report.version))
    revised = revise(report, features, reader, models, store.settings.prevalence)
    cause = "signs from a reader" if clinical is None else "clinical values from a reader"
    if reader.conclusion != report.reader.conclusion:
        cause = "a reader's conclusion"
    publish_revision(store, uid, report.version, supersede(revised, report, cause), cause, actor)


def sign_report(store: Store, uid: str, seen_version: int | None, name: str) -> None:
    report = current_report(store, uid, seen_version)
    if report.verification and report.verification.name == name:
        return
    with store.read() as session:
        study = find_study(session, uid)
    if study.status in PENDING:
        raise ConflictError("a new version of the report is on its way; sign that one")
    cause = "signed by a reader"
    signed = verify(supersede(report, report, cause), name, study.site)
    publish_revision(store, uid, report.version, signed, cause, name)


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
    given = {**reader.signs, **reader.clinical, CONCLUSION.name: reader.conclusion}
    return {name: value for name, value in given.items() if value is not None}
