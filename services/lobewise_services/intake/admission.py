"""Finding or creating an instance's study, and the note in the database that one has arrived."""

from datetime import timedelta
from enum import Enum, auto
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from lobewise.volume.header import PatientStudy
from lobewise_services.intake.refusals import Refusal, RefusedError
from lobewise_services.settings import Settings
from lobewise_services.store.database import insert_into
from lobewise_services.store.journal import record
from lobewise_services.store.studies import find_study
from lobewise_services.store.tables import Arrival, Fetch, Study, now
from lobewise_services.studies.details import as_columns
from lobewise_services.studies.instances import InstanceTags
from lobewise_services.studies.outbox import start_delivering
from lobewise_services.studies.priors import plan_prior_searches
from lobewise_services.studies.requests import FETCHED, URGENT
from lobewise_services.studies.sites import Sender, is_foreign, may_add, named_sites, site_of
from lobewise_services.studies.states import Trigger, advance

# C-MOVE answers on an association of its own, so a study that was asked for is known by its UID.
EXPECTED_FOR = timedelta(hours=1)


class Admitted(Enum):
    CREATED = auto()
    KNOWN = auto()
    ANOTHER_SITE = auto()


def admit(
    session: Session, settings: Settings, sender: Sender, tags: InstanceTags, details: PatientStudy
) -> tuple[Study, Admitted]:
    """Find or create the study, locked."""
    named = named_sites(session, settings)
    site = site_of(sender, details.issuer_of_patient_id, named)
    if sender.confined and is_foreign(settings, details.issuer_of_patient_id, site, named):
        raise RefusedError(Refusal.NOT_AUTHORIZED, "the patient belongs to another site")
    study = session.scalar(select(Study).where(Study.uid == tags.study_uid).with_for_update())
    fetch = expected(session, tags.study_uid) if study is None or study.fetched else None
    if fetch and not sender.site and site not in named:
        site = fetch.site
    if study is None:
        insert = insert_into(session, Study).values(
            uid=tags.study_uid,
            folder=uuid4().hex,
            site=site,
            caller=sender.name,
            urgent=tags.is_urgent and not fetch,
            priority=FETCHED if fetch else URGENT if tags.is_urgent else 0,
            fetched=fetch is not None,
            deliver=fetch is None or fetch.deliver,
            **as_columns(details),
        )
        # A second association may be creating the same study at this moment.
        created = session.scalar(insert.on_conflict_do_nothing().returning(Study.id))
        study = find_study(session, tags.study_uid, lock=True)
        if created:
            how = "Fetched" if fetch else "First instance"
            record(session, study, "receiving", f"{how} from {sender.name}.")
            return study, Admitted.CREATED
    if not may_add(study, sender, site, named):
        return study, Admitted.ANOTHER_SITE
    if site in named and study.site not in named and study.version is None:
        study.site = site  # What came first, such as a dose report, did not tell.
    if study.fetched and not fetch and tags.is_ct:
        take_as_sent(session, settings, study, sender)
    return study, Admitted.KNOWN


def expected(session: Session, uid: str) -> Fetch | None:
    fetch = session.get(Fetch, uid)
    return fetch if fetch and fetch.at > now() - EXPECTED_FOR else None


def take_as_sent(session: Session, settings: Settings, study: Study, sender: Sender) -> None:
    """Having been fetched first must not cost a study its reading."""
    study.fetched, study.priority = False, max(study.priority, 0)
    record(
        session, study, "sent", f"{sender.name} has sent it unasked, so it is read and delivered."
    )
    start_delivering(session, settings, study)
    if study.version:
        plan_prior_searches(session, settings, study)


def note_arrival(session: Session, study: Study, transfer: str, urgent: bool) -> None:
    """Committed before a file gets its name, so that no stored file can go unnoticed."""
    study.last_received_at = now()
    study.images_removed_at = None
    if urgent and not study.fetched:
        study.urgent, study.priority = True, max(study.priority, URGENT)
    advance(session, study, Trigger.INSTANCE_ARRIVED)
    session.merge(Arrival(study_id=study.id, transfer=transfer, at=now(), closed=False))
