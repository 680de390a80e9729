"""Asking for a fit on a site's outcomes, and choosing its patients."""

from collections import Counter
from math import inf

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import FOLDS
from lobewise.report.scores import Classes
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.site_models.ledger import Case, Patient, read_ledger
from lobewise_services.site_models.meanings import outcome_key
from lobewise_services.site_models.records import classifier
from lobewise_services.site_models.releases import take_turn
from lobewise_services.store.database import Store
from lobewise_services.store.tables import AuditEntry, Fit, FitState
from lobewise_services.studies.models import site_models

MIN_TO_FIT = FOLDS
MAX_FITS = 10  # Each one's models are scored on every outcome.
UNFINISHED = (FitState.QUEUED, FitState.RUNNING)

Member = tuple[Patient, Case, bool]


def choose_cohort(store: Store, base: DiagnosisModels, fit: Fit) -> list[Member]:
    """Each patient's first study with a lesion and a class, less the latest of each class."""
    with store.read() as session:
        models = site_models(session, base, fit.site)
        classes = Classes(positive=fit.positive, negative=fit.negative)
        class_of = classifier(session, fit.site, classes)
    by_class: dict[bool, list[Member]] = {True: [], False: []}
    for patient in read_ledger(store, fit.site, models, budget_s=inf)[0]:
        for case in patient.cases:
            if case.entry.can_fit and (positive := class_of(case.outcome)) is not None:
                by_class[positive].append((patient, case, positive))
                break
    cohort = [
        member
        for members in by_class.values()
        for member in members[: len(members) - len(members) * fit.keep_back_percent // 100]
    ]
    counts = Counter(positive for *_, positive in cohort)
    if min(counts[True], counts[False]) < MIN_TO_FIT:
        raise DeclinedError(
            f"A fit needs {MIN_TO_FIT} adults with a lesion and whole lungs in each class. There "
            f"are {counts[True]} with {fit.positive}, and {counts[False]} with {fit.negative}."
        )
    return cohort


def request_fit(store: Store, base: DiagnosisModels, fit: Fit) -> Fit:
    """Queue a new row. Too small a cohort is refused here and now."""
    if outcome_key(fit.positive) == outcome_key(fit.negative):
        raise DeclinedError("the two classes must differ")
    choose_cohort(store, base, fit)
    with store.write() as session:
        take_turn(session)
        others = fits_of(session, fit.site)
        if any(other.state in UNFINISHED for other in others):
            raise ConflictError("a fit is under way for this site; wait for it, or discard it")
        if len(others) >= MAX_FITS:
            raise ConflictError(f"a site keeps at most {MAX_FITS} fits; discard one first")
        session.add(fit)
        session.flush()
        action = f"asked for fit {fit.id}: {fit.positive} versus {fit.negative}"
        session.add(AuditEntry(actor=fit.actor, action=action, site=fit.site))
    return fit


def fits_of(session: Session, site: str) -> list[Fit]:
    return list(session.scalars(select(Fit).filter_by(site=site).order_by(Fit.id.desc())))


def find_fit(session: Session, fit_id: int, site: str | None) -> Fit:
    """With a site, another site's fit is like one that does not exist."""
    fit = session.get(Fit, fit_id)
    if fit is None or site not in (None, fit.site):
        raise NotFoundError("there is no such fit")
    return fit


def discard_fit(
    store: Store, base: DiagnosisModels, fit_id: int, site: str | None, actor: str
) -> None:
    """Remove a fit with its models. One that is running stops."""
    with store.write() as session:
        take_turn(session)
        fit = find_fit(session, fit_id, site)
        if any(m.release and m.fit_id == fit_id for m in site_models(session, base, fit.site)):
            raise ConflictError("a model of this fit is released; undo that first")
        session.delete(fit)
        session.add(AuditEntry(actor=actor, action=f"discarded fit {fit_id}", site=fit.site))
