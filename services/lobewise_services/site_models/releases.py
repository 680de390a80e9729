"""The decisions of a site about its models. Each is on the audit trail, in its own transaction."""

from math import inf

from sqlalchemy import delete
from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.errors import DeclinedError
from lobewise.report.scores import Classes, Standing, Validation
from lobewise_services.errors import ConflictError, NotFoundError
from lobewise_services.site_models.meanings import outcome_key
from lobewise_services.site_models.records import ModelRecord, refusal, site_records
from lobewise_services.store.database import Store
from lobewise_services.store.journal import count
from lobewise_services.store.tables import AuditEntry, Meaning, Release, now
from lobewise_services.studies.models import SiteModel, site_models

_NEEDS_NONE = {
    Standing.RELEASED: "It is released already.",
    Standing.CONFIRMED: "It enters a report once a reader has confirmed its inputs.",
    Standing.INSTALLED: "This site installed its file, so it needs no release.",
}


def why_not_releasable(tested: ModelRecord) -> str | None:
    why = refusal(tested.record)
    return _NEEDS_NONE.get(tested.model.standing) or (why and f"{why[0].upper()}{why[1:]}")


def take_turn(session: Session) -> None:
    """Decisions about models wait for one another, until this transaction ends."""
    count(session, "model_decisions")


def find_model(session: Session, base: DiagnosisModels, site: str, model_id: str) -> SiteModel:
    for model in site_models(session, base, site):
        if model.id == model_id:
            return model
    raise NotFoundError("this site has no such model")


def release(store: Store, base: DiagnosisModels, site: str, model_id: str, actor: str) -> None:
    """It takes the place of any other released model of the same score."""
    with store.read() as session:
        find_model(session, base, site, model_id)
    records = site_records(store, base, site, budget_s=inf).models
    with store.write() as session:
        take_turn(session)
        model = find_model(session, base, site, model_id)
        if model.release:
            return
        tested = next(each for each in records if each.model.id == model_id)
        if why := why_not_releasable(tested):
            raise DeclinedError(f"The model cannot be released. {why}")
        session.execute(delete(Release).filter_by(site=site, name=model.name))
        validation = _validation(tested)
        session.add(
            Release(
                site=site,
                name=model.name,
                digest=model.digest,
                actor=actor,
                at=now(),
                validation=validation.model_dump(mode="json"),
            )
        )
        action = f"released the model {model_id}, at AUC {validation.auc:.2f}. {validation.method}"
        session.add(AuditEntry(actor=actor, action=action, site=site))


def undo_release(store: Store, base: DiagnosisModels, site: str, model_id: str, actor: str) -> None:
    with store.write() as session:
        take_turn(session)
        model = find_model(session, base, site, model_id)
        if model.release is None:
            raise ConflictError("this model is not released")
        session.delete(model.release)
        action = f"put the model {model_id} back on trial"
        session.add(AuditEntry(actor=actor, action=action, site=site))


def choose_meaning(
    store: Store, site: str, classes: Classes, outcome: str, is_positive: bool | None, actor: str
) -> None:
    key = {"site": site, "outcome": outcome_key(outcome), **classes.model_dump()}
    meant = {True: "the first", False: "the second", None: "neither"}[is_positive]
    action = f"counted an outcome as {meant} of {classes.positive} and {classes.negative}"
    with store.write() as session:
        take_turn(session)
        session.merge(Meaning(**key, is_positive=is_positive))
        session.add(AuditEntry(actor=actor, action=f"{action}: {outcome}", site=site))


def _validation(tested: ModelRecord) -> Validation:
    record, cohort = tested.record, tested.model.file.cohort
    notes = [f"The probability assumes that {cohort.prevalence:.0%} of patients are positive."]
    if tested.seen_first:
        notes.append(f"For {tested.seen_first}, readers could see the score before the outcome.")
    return Validation(
        method=f"Tested on {record.positives} positive and {record.negatives} negative patients "
        "of this site, on none of whom it was fitted.",
        auc=record.auc,
        auc_interval=record.auc_interval,
        notes=tuple(notes[::-1]),
    )
