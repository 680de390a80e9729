"""Fetch a reported study's earlier chest CT. Each source has its own thread for this."""

import logging
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from lobewise_services.fetching.archive import FetchError, Found
from lobewise_services.fetching.studies import (
    fetch_study,
    is_unfinished,
    may_show_chest,
    of_another_site,
    open_archive,
    stored,
    was_erased,
)
from lobewise_services.settings import Source
from lobewise_services.store.database import Store
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_version, lock_study, read_report
from lobewise_services.store.tables import PENDING, PriorSearch, Study, now
from lobewise_services.studies.details import Likeness, details_of, likeness, real_id
from lobewise_services.studies.patients import same_patient

log = logging.getLogger("lobewise.fetching")

MOST_CANDIDATES = 3
MOST_FAILURES = 20  # About two days, at these waits.
FIRST_WAIT_S, LONGEST_WAIT_S = 10, 5 * 3600
ANALYSIS_WAIT_S = 10


def fetch_priors(store: Store, source: Source) -> None:
    """Stop at the first failure, so that a dead archive is not tried once for each study."""
    due = select(PriorSearch, Study).join(Study).where(PriorSearch.source == source.name)
    while True:
        with store.read() as session:
            query = due.where(PriorSearch.due_at <= now()).order_by(PriorSearch.due_at)
            row = session.execute(query.limit(1)).first()
        if row is None:
            return
        search, study = row
        try:
            step(store, source, search, study)
        except Exception as error:
            if store.is_outage(error):
                raise
            why = str(error) if isinstance(error, FetchError) else type(error).__name__
            log.warning("not fetched", extra={"source": source.name, "study": study.id, "why": why})
            put_off(store, search, why)
            return


def step(store: Store, source: Source, search: PriorSearch, study: Study) -> None:
    """One study at a time, since only its analysis tells whether it shows the lungs."""
    if search.candidates is None:
        uids = candidates(store, source, study)
        save(store, search, candidates=" ".join(uids))
    else:
        uids = search.candidates.split()
    for place, uid in enumerate(uids):
        with store.read() as session:
            prior = stored(session, uid)
            missing = is_unfinished(session, prior) if prior else not was_erased(session, uid)
            serves = prior is not None and not missing and is_good_prior(session, study, prior)
        if serves:
            finish(store, search, None)
            return
        if missing and not fetch_study(store, source, uid):
            continue
        if missing or (prior and prior.status in PENDING):
            wait = timedelta(seconds=ANALYSIS_WAIT_S)
            save(store, search, candidates=" ".join(uids[place:]), failures=0, due_at=now() + wait)
            return
    finish(store, search, f"{source.name} has no {'further ' * bool(uids)}earlier chest CT.")


def candidates(store: Store, source: Source, study: Study) -> list[str]:
    """The latest first. An archive's matching is loose, so each is judged by our own rule."""
    own = details_of(study)
    if source.site != study.site or not real_id(own) or set(own.patient_id) & set("*?\\,"):
        return []
    keys = {"PatientID": own.patient_id, "StudyDate": f"-{own.study_date}"}

    def performed(found: Found) -> tuple[str, str]:
        return found.details.study_date, found.details.study_time[:6]

    earlier = [
        found
        for found in open_archive(store, source).find(keys | {"ModalitiesInStudy": "CT"})
        if found.may_have_ct
        and found.uid != study.uid
        and found.details.study_date
        and performed(found) < (own.study_date, own.study_time[:6])
        and may_show_chest(found.details)
        and found.details.patient_id == own.patient_id
        and likeness(own, found.details) is not Likeness.OTHER
        and not of_another_site(store, source, found.details)
    ]
    return [found.uid for found in sorted(earlier, key=performed, reverse=True)][:MOST_CANDIDATES]


def is_good_prior(session: Session, study: Study, prior: Study) -> bool:
    if prior.version is None or prior not in same_patient(session, study):
        return False
    return read_report(find_version(session, prior)).coverage != "partial"


def save(store: Store, search: PriorSearch, **values: object) -> None:
    with store.write() as session:
        own = update(PriorSearch).filter_by(study_id=search.study_id, source=search.source)
        session.execute(own.values(**values))


def finish(store: Store, search: PriorSearch, detail: str | None) -> None:
    with store.write() as session:
        if (study := lock_study(session, search.study_id)) and detail:
            record(session, study, "no_prior", detail)
        session.execute(
            delete(PriorSearch).filter_by(study_id=search.study_id, source=search.source)
        )


def put_off(store: Store, search: PriorSearch, why: str) -> None:
    problem = f"An earlier study could not be fetched from {search.source}: {why}."
    with store.write() as session:
        if (study := lock_study(session, search.study_id)) and not search.failures:
            record(session, study, "fetch_failed", f"{problem} It will be tried again.")
    if search.failures + 1 >= MOST_FAILURES:
        finish(store, search, f"{problem} That was the last try.")
    else:
        wait = timedelta(seconds=min(FIRST_WAIT_S * 2**search.failures, LONGEST_WAIT_S))
        save(store, search, failures=search.failures + 1, due_at=now() + wait)
