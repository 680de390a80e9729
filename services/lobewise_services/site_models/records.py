"""Every model's record on a site's outcomes, and the rule that a release must meet."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.fitting.record import Record, evaluate
from lobewise.report.scores import Classes
from lobewise_services.site_models.ledger import Case, Patient, read_ledger
from lobewise_services.site_models.meanings import chosen_meanings, classify, outcome_key
from lobewise_services.store.database import Store, insert_into
from lobewise_services.store.tables import FittedOn, InstalledModel, Release, now
from lobewise_services.studies.models import Origin, SiteModel, site_models

MIN_IN_CLASS = 20
MIN_AUC = 0.6  # For the interval's lower end.

Classifier = Callable[[str], bool | None]


@dataclass(frozen=True)
class ModelRecord:
    """`seen_first` counts patients whose report held this score before their outcome came."""

    model: SiteModel
    record: Record
    since_release: Record | None
    seen_first: int
    left_out: dict[str, int]

    @property
    def shortfall(self) -> str | None:
        """Why a released model would no longer be released."""
        later = self.since_release
        if later is None:
            return None
        if min(later.positives, later.negatives) >= MIN_IN_CLASS and (why := refusal(later)):
            return f"On the {later.patients} outcomes since its release, {why}"
        why = refusal(self.record)
        return why and f"On all outcomes, {why}"


@dataclass(frozen=True)
class SiteRecords:
    """`outcomes` counts studies, under each outcome's commonest spelling."""

    models: list[ModelRecord]
    outcomes: dict[str, int]
    meanings: dict[Classes, dict[str, bool | None]]
    waiting: int


def refusal(record: Record) -> str | None:
    """Why a record is not good enough, as the end of a sentence."""
    if min(record.positives, record.negatives) < MIN_IN_CLASS or record.auc_interval is None:
        return (
            f"it has been tested on {record.positives} positive and {record.negatives} negative "
            f"patients, and needs {MIN_IN_CLASS} of each."
        )
    if (low := record.auc_interval[0]) < MIN_AUC:
        shown = min(low, MIN_AUC - 0.01)  # Rounding must not make it look enough.
        return (
            f"its AUC's interval reaches down to {shown:.2f}, and must stay at {MIN_AUC} or more."
        )
    return None


def classifier(session: Session, site: str, classes: Classes) -> Classifier:
    return cache(partial(classify, classes=classes, chosen=chosen_meanings(session, site, classes)))


def site_records(store: Store, base: DiagnosisModels, site: str, budget_s: float) -> SiteRecords:
    """As far as the studies can be scored in the time. A full answer also updates the alerts."""
    with store.read() as session:
        models = site_models(session, base, site)
    installed_at = note_installed(store, base)
    patients, waiting = read_ledger(store, site, models, budget_s)
    with store.read() as session:
        classifiers = {m.file.classes: classifier(session, site, m.file.classes) for m in models}
        trained = {id_: _fitted_on(session, id_) for id_ in {model.fit_id for model in models}}
    records = [
        _record(
            model,
            patients,
            classifiers[model.file.classes],
            trained[model.fit_id],
            installed_at[model.digest] if model.origin is Origin.INSTALLED else None,
        )
        for model in models
    ]
    if not waiting:
        _note_shortfalls(store, site, records)
    outcomes = _count_outcomes(patients)
    meanings = {key: {each: of(each) for each in outcomes} for key, of in classifiers.items()}
    return SiteRecords(records, outcomes, meanings, waiting)


def note_installed(store: Store, base: DiagnosisModels) -> dict[str, datetime]:
    """When each model file was first seen. Any patient from before may have been in its cohort."""
    query = select(InstalledModel.digest, InstalledModel.first_seen_at)
    with store.read() as session:
        known = dict(session.execute(query).all())
    if not (new := set(base.versions.values()) - known.keys()):
        return known
    with store.write() as session:
        rows = [{"digest": digest, "first_seen_at": now()} for digest in sorted(new)]
        session.execute(insert_into(session, InstalledModel).values(rows).on_conflict_do_nothing())
        return dict(session.execute(query).all())


def _fitted_on(session: Session, fit_id: int | None) -> set[str]:
    return set(session.scalars(select(FittedOn.study_uid).filter_by(fit_id=fit_id)))


def _record(
    model: SiteModel,
    patients: Sequence[Patient],
    class_of: Classifier,
    trained: set[str],
    installed_at: datetime | None,
) -> ModelRecord:
    """Each patient counts once, by their first study that has a class and a score."""
    cases, left_out = [], Counter[str]()
    for patient in patients:
        classed = [case for case in patient.cases if class_of(case.outcome) is not None]
        scored = [case for case in classed if case.entry.probabilities[model.id] is not None]
        if not trained.isdisjoint(patient.uids):
            left_out["it was fitted on them"] += 1
        elif installed_at and any(c.entry.first_received_at < installed_at for c in patient.cases):
            left_out["it may have been fitted on them, who came before it was installed"] += 1
        elif not classed:
            left_out["their outcome is of neither class"] += 1
        elif not scored:
            left_out["it gives them no score, as with no lesion or cut lungs"] += 1
        else:
            cases.append(scored[0])

    def of(chosen: Sequence[Case]) -> Record:
        probabilities = [case.entry.probabilities[model.id] or 0 for case in chosen]
        return evaluate([bool(class_of(case.outcome)) for case in chosen], probabilities)

    release = model.release
    later = of([case for case in cases if case.outcome_at > release.at]) if release else None
    seen_first = sum(model.id in case.entry.seen for case in cases)
    return ModelRecord(model, of(cases), later, seen_first, dict(left_out))


def _note_shortfalls(store: Store, site: str, records: Sequence[ModelRecord]) -> None:
    for each in records:
        if (release := each.model.release) and release.shortfall != each.shortfall:
            same = update(Release).filter_by(site=site, name=release.name, at=release.at)
            with store.write() as session:
                session.execute(same.values(shortfall=each.shortfall))


def _count_outcomes(patients: Sequence[Patient]) -> dict[str, int]:
    spellings = Counter(case.outcome for patient in patients for case in patient.cases)
    names: dict[str, str] = {}
    counts = Counter[str]()
    for spelling, count in spellings.most_common():
        counts[names.setdefault(outcome_key(spelling), spelling)] += count
    return dict(counts.most_common())
