"""Each model's probability for each study that has an outcome, and whose study it is.

Any model can be scored on any stored study, from its features and signs. What has been worked out
is kept until the study changes.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.revision import clinical_values, score_study
from lobewise.profiles.table import read_features
from lobewise_services.review.cohort import why_left_out
from lobewise_services.store.database import Store, insert_into
from lobewise_services.store.studies import find_version, read_report
from lobewise_services.store.tables import LedgerEntry, ReportVersion, Study
from lobewise_services.studies.details import Likeness
from lobewise_services.studies.models import SiteModel
from lobewise_services.studies.patients import relatives

BATCH = 25


class Entry(BaseModel):
    """`kin` are the studies that are or may be of this patient, and `seen` the models whose
    score a report held before the outcome came. `stamp` says what all this was worked out from.
    """

    stamp: str
    kin: list[str]
    first_received_at: datetime
    can_fit: bool
    probabilities: dict[str, float | None]
    seen: list[str]


@dataclass(frozen=True)
class Case:
    study_id: int
    uid: str
    outcome: str
    outcome_at: datetime
    entry: Entry


@dataclass(frozen=True)
class Patient:
    """`cases` are the studies with an outcome, oldest first, and `uids` name all the studies."""

    cases: list[Case]
    uids: set[str]


def read_ledger(
    store: Store, site: str, models: Sequence[SiteModel], budget_s: float
) -> tuple[list[Patient], int]:
    """The patients, oldest first, and how many studies are left to score when the time is up."""
    query = (
        select(
            Study.id, Study.uid, Study.outcome, Study.outcome_at, Study.version, LedgerEntry.body
        )
        .outerjoin(LedgerEntry)
        .where(Study.site == site, Study.outcome > "", Study.version.is_not(None))
        .order_by(Study.study_date, Study.study_time, Study.id)
    )
    with store.read() as session:
        rows = session.execute(query).all()
    wanted, entries, stale = {model.id for model in models}, {}, {}
    for row in rows:
        entry = Entry.model_validate_json(row.body) if row.body else None
        if entry and entry.stamp != _stamp(store, row.version, row.outcome_at):
            entry = None
        if entry and wanted <= entry.probabilities.keys():
            entries[row.id] = entry
        else:
            stale[row.id] = entry
    deadline, waiting = time.monotonic() + budget_s, len(stale)
    todo = iter(stale.items())
    while waiting and time.monotonic() < deadline:
        batch = dict(islice(todo, BATCH))
        entries |= _work_out(store, batch, models)
        waiting -= len(batch)
    cases = [
        Case(row.id, row.uid, row.outcome, row.outcome_at, entries[row.id])
        for row in rows
        if row.id in entries
    ]
    return _by_patient(cases), waiting


def _stamp(store: Store, version: int | None, outcome_at: datetime | None) -> str:
    return f"{version} {outcome_at} {store.settings.prevalence}"


def _work_out(
    store: Store, stale: dict[int, Entry | None], models: Sequence[SiteModel]
) -> dict[int, Entry]:
    with store.read() as session:
        studies = session.scalars(select(Study).where(Study.id.in_(stale))).all()
        entries = {
            each.id: _entry(store, session, each, models, stale[each.id]) for each in studies
        }
    with store.write() as session:
        # One may have been erased meanwhile.
        present = select(Study.id).where(Study.id.in_(entries)).order_by(Study.id)
        for study_id in session.scalars(present.with_for_update(read=True, key_share=True)).all():
            body = {"body": entries[study_id].model_dump_json()}
            insert = insert_into(session, LedgerEntry).values(study_id=study_id, **body)
            session.execute(insert.on_conflict_do_update(index_elements=["study_id"], set_=body))
    return entries


def _entry(
    store: Store, session: Session, study: Study, models: Sequence[SiteModel], known: Entry | None
) -> Entry:
    version = find_version(session, study)
    report = read_report(version)
    try:
        folder = store.folder(study.folder).analysis(version.analysis)
        features = read_features(folder / "features.csv")
    except FileNotFoundError:
        features = {}
    clinical, prevalence = clinical_values(report.patient, report.reader), store.settings.prevalence
    stamp = _stamp(store, study.version, study.outcome_at)
    kept = known.probabilities if known and known.stamp == stamp else {}

    def probability(model: SiteModel) -> float | None:
        if model.id in kept:
            return kept[model.id]
        alone = DiagnosisModels({model.name: model.file}, {})
        scores = score_study(report.coverage, report.signs, clinical, features, alone, prevalence)
        return dict(scores.items())[model.name].estimate

    before = select(ReportVersion.body).filter_by(study_id=study.id)
    shown = session.scalars(before.where(ReportVersion.created_at <= study.outcome_at)).all()
    kin = [other for other, alike in relatives(session, study) if alike is not Likeness.OTHER]
    return Entry(
        stamp=stamp,
        kin=[other.uid for other in kin],
        first_received_at=min(each.created_at for each in (study, *kin)),
        can_fit=bool(features) and why_left_out(report) is None,
        probabilities={model.id: probability(model) for model in models},
        seen=[m.id for m in models if any(f'"{m.name}":"{m.digest}"' in body for body in shown)],
    )


def _by_patient(cases: Sequence[Case]) -> list[Patient]:
    """A study names the kin that it had when it was scored, so each link is followed both ways."""
    links = defaultdict(set)
    for case in cases:
        for uid in case.entry.kin:
            links[case.uid].add(uid)
            links[uid].add(case.uid)
    patients: list[Patient] = []
    patient_of: dict[str, Patient] = {}
    for case in cases:
        if case.uid not in patient_of:
            uids, reached = set(), {case.uid}
            while reached:
                uids |= reached
                reached = {other for uid in reached for other in links[uid]} - uids
            patients.append(Patient([], uids))
            patient_of |= dict.fromkeys(uids, patients[-1])
        patient_of[case.uid].cases.append(case)
    return patients
