"""Matching outcomes with a site's studies, and recording those that match beyond doubt."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.errors import DeclinedError
from lobewise.volume.header import PatientStudy
from lobewise_services.site_models.laboratory import Result, is_outcome
from lobewise_services.site_models.meanings import outcome_key
from lobewise_services.store.database import Store
from lobewise_services.store.studies import lock_study
from lobewise_services.store.tables import AuditEntry, Study
from lobewise_services.studies.details import Likeness, details_of, likeness, real_id
from lobewise_services.studies.requests import clean_outcome, set_outcome

USUAL_DAYS = 3
BATCH = 200


class State(StrEnum):
    NEW = "new"
    SAME = "same"  # The study has this outcome already.
    DIFFERS = "differs"  # It has another, which only `replace` overwrites.
    UNMATCHED = "unmatched"


class Known(NamedTuple):
    id: int
    uid: str
    accession_number: str
    patient_id: str
    study_date: str
    outcome: str | None


@dataclass(frozen=True)
class Matched:
    result: Result
    state: State
    study: Known | None = None
    reason: str | None = None


class _Studies:
    """A site's reported studies, by what a table may know of them."""

    def __init__(self, session: Session, site: str, days: int) -> None:
        self._session, self._days = session, days
        self._by_accession, self._by_patient = defaultdict(list), defaultdict(list)
        columns = select(*(getattr(Study, name) for name in Known._fields))
        for row in session.execute(columns.where(Study.site == site, Study.version.is_not(None))):
            study = Known(*row)
            self._by_accession[study.accession_number.casefold()].append(study)
            self._by_patient[study.patient_id.casefold()].append(study)
        # A spreadsheet drops these zeros. Such a number is pointed out, and never matched.
        names = (*self._by_accession, *self._by_patient)
        self._padded = {name.lstrip("0"): name for name in names if name.startswith("0")}

    def find(self, result: Result) -> Known:
        """Raises the reason, if there is not exactly one. A laboratory's own accession number
        may be some other patient's in radiology, so a patient ID beside it must agree.
        """
        accession, patient = result.accession_number.casefold(), result.patient_id.casefold()
        numbered = self._by_accession.get(accession, []) if accession else []
        if own := [each for each in numbered if patient in ("", each.patient_id.casefold())]:
            if len(own) > 1:
                raise DeclinedError(f"{len(own)} studies have this accession number.")
            return own[0]
        if patient and result.date_text:
            return self._nearest(result)
        if numbered:
            raise DeclinedError("The study with this accession number has another patient ID.")
        if accession:
            raise DeclinedError(self._unknown("accession number", accession))
        raise DeclinedError("It needs an accession number, or a patient ID and a date.")

    def _nearest(self, result: Result) -> Known:
        if not real_id(PatientStudy(patient_id=result.patient_id)):
            raise DeclinedError("This patient ID is a placeholder.")
        if not (studies := self._by_patient.get(result.patient_id.casefold())):
            raise DeclinedError(self._unknown("patient ID", result.patient_id))
        if result.day is None:
            raise DeclinedError("The date cannot be read. Write it like 2026-03-14.")
        away = {
            study: abs((date.fromisoformat(study.study_date) - result.day).days)
            for study in studies
            if study.study_date
        }
        if not (near := sorted((s for s in away if away[s] <= self._days), key=away.__getitem__)):
            hint = f" The nearest is {min(away.values())} days away." if away else ""
            raise DeclinedError(f"The patient has no study within {self._days} days.{hint}")
        if len(near) > 1:
            first, *others = (details_of(self._session.get_one(Study, each.id)) for each in near)
            if any(likeness(first, other) is Likeness.OTHER for other in others):
                raise DeclinedError("Different people have this patient ID.")
            if away[near[0]] == away[near[1]]:
                raise DeclinedError(
                    "Two of the patient's studies are equally near. Give an accession number."
                )
        return near[0]

    def _unknown(self, what: str, value: str) -> str:
        padded = self._padded.get(value)
        hint = f" One has {padded}: has a spreadsheet dropped the zeros?" if padded else ""
        return f"No reported study has this {what}.{hint}"


def match_results(store: Store, site: str, results: Sequence[Result], days: int) -> list[Matched]:
    """Rows that give one study different outcomes all stay unmatched."""
    with store.read() as session:
        studies = _Studies(session, site, days)
        matches = [_match(studies, result) for result in results]
    by_study: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for each in matches:
        if each.study:
            by_study[each.study.id].setdefault(outcome_key(each.result.outcome), each.result.row)
    for at, each in enumerate(matches):
        if each.study and len(rows := by_study[each.study.id]) > 1:
            both = " and ".join(map(str, islice(rows.values(), 2)))
            why = f"Rows {both} give one study different outcomes."
            matches[at] = Matched(each.result, State.UNMATCHED, reason=why)
        elif each.study and each.result.row not in by_study[each.study.id].values():
            matches[at] = replace(each, state=State.SAME, reason=None)
    return matches


def _match(studies: _Studies, result: Result) -> Matched:
    try:
        outcome = clean_outcome(result.outcome) or ""
        if not is_outcome(outcome):
            raise DeclinedError("It has no outcome.")
        study = studies.find(result)
    except DeclinedError as refusal:
        return Matched(result, State.UNMATCHED, reason=str(refusal))
    if study.outcome is None:
        return Matched(result, State.NEW, study)
    if outcome_key(study.outcome) == outcome_key(outcome):
        return Matched(result, State.SAME, study)
    return Matched(result, State.DIFFERS, study, f"The study has the outcome {study.outcome}.")


def record_matches(store: Store, matches: Sequence[Matched], overwrite: bool, actor: str) -> int:
    """How many were recorded. A study that has changed since it was matched is passed over."""
    wanted = (State.NEW, State.DIFFERS) if overwrite else (State.NEW,)
    todo = sorted((m.study, m.result.outcome) for m in matches if m.study and m.state in wanted)
    recorded = 0
    for start in range(0, len(todo), BATCH):  # Short transactions, so that intake never waits long.
        with store.write() as session:
            for seen, outcome in todo[start : start + BATCH]:
                study = lock_study(session, seen.id)
                if study and (study.outcome, study.patient_id) == (seen.outcome, seen.patient_id):
                    set_outcome(session, study, clean_outcome(outcome), actor)
                    about = {"study_uid": study.uid, "site": study.site}
                    session.add(AuditEntry(actor=actor, action="recorded the outcome", **about))
                    recorded += 1
    return recorded
