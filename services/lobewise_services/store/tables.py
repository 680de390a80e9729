"""The tables. Alembic owns the schema: each change here needs a file in `migrations/versions`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    Enum,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    event,
    false,
    true,
)
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from lobewise.volume.choice import Verdict
from lobewise_services.store.search import SEARCHED, search_text


def now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """Aware times on both databases. SQLite keeps no zone, so UTC is what is stored."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Status(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    RUNNING = "running"
    REPORTED = "reported"
    SKIPPED = "skipped"
    FAILED = "failed"


PENDING = (Status.RECEIVING, Status.QUEUED, Status.RUNNING)


class DeliveryState(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    SUPERSEDED = "superseded"
    FAILED = "failed"


class Amendment(StrEnum):
    """What a sender has corrected since the current report was made."""

    DETAILS = "details"
    PATIENT = "patient"  # The study now belongs to another patient's record.


class Standing(StrEnum):
    """How a set of details that are not the study's own relates to it."""

    FORMER = "former"  # The study's, until they were corrected.
    HELD = "held"  # They came with new images, which wait for an operator.
    ALIAS = "alias"  # An operator has said that they mean the same patient.


class FitState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


def stored_by_value(kind: type[StrEnum]) -> Enum:
    return Enum(
        kind, native_enum=False, length=16, values_callable=lambda members: [*map(str, members)]
    )


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        # Only a column declared INTEGER numbers its own rows in SQLite.
        int: BigInteger().with_variant(Integer, "sqlite"),
        float: Double,
        str: Text,
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        Status: stored_by_value(Status),
        FitState: stored_by_value(FitState),
        Verdict: stored_by_value(Verdict),
        DeliveryState: stored_by_value(DeliveryState),
        Amendment: stored_by_value(Amendment),
        Standing: stored_by_value(Standing),
    }


def of_study(**options: Any) -> Mapped[int]:
    """A reference to a study, which erasing the study erases too."""
    return mapped_column(ForeignKey("studies.id", ondelete="CASCADE"), **options)


def _first_search_text(context: DefaultExecutionContext) -> str:
    values = context.get_current_parameters()
    return search_text(*map(values.get, SEARCHED))


class Study(Base):
    """One study, and its place in the queue. `id` rises with arrival and is never reused."""

    __tablename__ = "studies"
    __table_args__ = (
        Index(None, "status", "id"),
        Index(None, "site", "id"),
        Index(None, "patient_id", "id"),
        # Given a site too, SQLite would otherwise walk all of that site's studies.
        Index(None, "site", "status", "id"),
        Index(None, "site", "patient_id", "id"),
        Index(None, "site", "accession_number", "id"),
        Index(None, "site", "outcome"),
        Index(None, "patient_name"),
        Index(None, "accession_number", "id"),
        Index(None, "urgent", "id"),
        Index(None, "site", "urgent", "id"),
        Index(None, "lesion_percent", "id"),
        Index(None, "site", "lesion_percent", "id"),
        Index(None, "status", "lesion_percent", "id"),
        Index(None, "images_removed_at", "last_received_at"),
        {"sqlite_autoincrement": True},
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    uid: Mapped[str] = mapped_column(unique=True)
    folder: Mapped[str]  # Random, so that no tag value reaches a path.
    site: Mapped[str]
    caller: Mapped[str]
    patient_id: Mapped[str] = mapped_column(default="")
    patient_name: Mapped[str] = mapped_column(default="")
    birth_date: Mapped[str] = mapped_column(default="")
    sex: Mapped[str] = mapped_column(default="")
    accession_number: Mapped[str] = mapped_column(default="")
    description: Mapped[str] = mapped_column(default="")
    study_date: Mapped[str] = mapped_column(default="")  # YYYYMMDD
    study_time: Mapped[str] = mapped_column(default="")  # HHMMSS.FFFFFF, or its beginning
    issuer: Mapped[str] = mapped_column(server_default="")
    patient_age: Mapped[str] = mapped_column(server_default="")
    study_number: Mapped[str] = mapped_column(server_default="")  # Study ID (0020,0010)
    referring_physician: Mapped[str] = mapped_column(server_default="")
    search_text: Mapped[str] = mapped_column(default=_first_search_text, server_default="")

    amendment: Mapped[Amendment | None]
    details_version: Mapped[int] = mapped_column(server_default="1")  # The first under these.
    # What was entered under another patient ID, until a reader confirms or discards it.
    unconfirmed_clinical: Mapped[dict[str, Any] | None]
    unconfirmed_outcome: Mapped[str | None]
    held: Mapped[bool] = mapped_column(server_default=false())  # Images wait for an operator.
    fetched: Mapped[bool] = mapped_column(server_default=false())  # Asked for, not sent unasked.
    deliver: Mapped[bool] = mapped_column(server_default=true())

    status: Mapped[Status] = mapped_column(default=Status.RECEIVING)
    reason: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now, onupdate=now)
    last_received_at: Mapped[datetime] = mapped_column(default=now)
    images_removed_at: Mapped[datetime | None]
    # It was skipped or failed and has no report, so a sender may mend its instances.
    replaceable: Mapped[bool] = mapped_column(default=False)

    urgent: Mapped[bool] = mapped_column(server_default=false())  # As the sender ordered it.
    priority: Mapped[int] = mapped_column(default=0)  # The highest goes first.
    queued_at: Mapped[datetime | None]
    not_before: Mapped[datetime | None]
    attempts: Mapped[int] = mapped_column(default=0)
    rerun: Mapped[bool] = mapped_column(default=False)  # Analyse even if no image has changed.
    lease: Mapped[str | None]
    lease_holder: Mapped[str | None]
    lease_expires_at: Mapped[datetime | None]

    version: Mapped[int | None]  # Of the current report.
    verified_version: Mapped[int | None]
    severity_score: Mapped[int | None]
    lesion_percent: Mapped[float] = mapped_column(default=-1.0)  # -1, unknown, sorts last.
    outcome: Mapped[str | None]
    outcome_at: Mapped[datetime | None]

    # A reader's lesion mask: a file in the study's folder, and the series it was drawn on.
    correction: Mapped[str | None]
    correction_series_uid: Mapped[str | None]
    correction_author: Mapped[str | None]


@event.listens_for(Study, "before_update")
def _renew_search_text(_mapper: object, _connection: object, study: Study) -> None:
    study.search_text = search_text(*(getattr(study, name) for name in SEARCHED))


class Presence(Base):
    """Someone has a study's page open."""

    __tablename__ = "presences"

    study_id: Mapped[int] = of_study(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime]


class OtherDetails(Base):
    """Patient's details that have come under a study's UID, and are not the study's own."""

    __tablename__ = "other_details"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = of_study(index=True)
    standing: Mapped[Standing] = mapped_column(index=True)
    details: Mapped[dict[str, Any]]  # A PatientStudy.
    sender: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now)
    came_again_at: Mapped[datetime | None]


class Match(Base):
    """A reader's word on whether an earlier study is the same patient's."""

    __tablename__ = "matches"

    study_id: Mapped[int] = of_study(primary_key=True)
    prior_id: Mapped[int] = of_study(primary_key=True, index=True)
    same: Mapped[bool]


class PriorSearch(Base):
    """One source has yet to give a study's earlier chest CT."""

    __tablename__ = "prior_searches"

    study_id: Mapped[int] = of_study(primary_key=True)
    source: Mapped[str] = mapped_column(primary_key=True)
    due_at: Mapped[datetime] = mapped_column(default=now)
    failures: Mapped[int] = mapped_column(default=0)
    candidates: Mapped[str | None]  # Study UIDs between spaces, best first. None until asked.


class Fetch(Base):
    """A study has been asked for, and has not yet come whole."""

    __tablename__ = "fetches"

    study_uid: Mapped[str] = mapped_column(primary_key=True)
    site: Mapped[str]
    deliver: Mapped[bool]
    at: Mapped[datetime]


class Arrival(Base):
    """One sender is storing, or has stored, files in a study that have not been looked at."""

    __tablename__ = "arrivals"

    study_id: Mapped[int] = of_study(primary_key=True)
    transfer: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    closed: Mapped[bool]


class Instance(Base):
    """The header of one stored file."""

    __tablename__ = "instances"

    study_id: Mapped[int] = of_study(primary_key=True)
    file: Mapped[str] = mapped_column(primary_key=True)  # Relative to the study's images.
    size: Mapped[int]
    modified_ns: Mapped[int]
    series_uid: Mapped[str]
    header: Mapped[str | None]  # An InstanceHeader, as JSON.
    problem: Mapped[str | None]  # Why there is no header.


class Series(Base):
    __tablename__ = "series"

    study_id: Mapped[int] = of_study(primary_key=True)
    uid: Mapped[str] = mapped_column(primary_key=True)
    modality: Mapped[str] = mapped_column(default="")
    description: Mapped[str] = mapped_column(default="")
    instances: Mapped[int] = mapped_column(default=0)
    used: Mapped[bool] = mapped_column(default=False)
    reason: Mapped[str] = mapped_column(default="")  # Why it was or was not used.

    fingerprint: Mapped[str] = mapped_column(default="")  # Changes when its files do.
    rank: Mapped[int | None]  # 0 is best; None when the headers rule it out.
    gap_free: Mapped[bool] = mapped_column(default=False)
    header_reason: Mapped[str] = mapped_column(default="")
    verdict: Mapped[Verdict | None]
    verdict_reason: Mapped[str | None]


class ReportVersion(Base):
    """Written once. Only erasing its prior changes it, and then only if it is unsigned."""

    __tablename__ = "reports"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = of_study()
    version: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)
    cause: Mapped[str]
    author: Mapped[str | None]  # None for an automatic version.
    verified: Mapped[bool] = mapped_column(default=False)
    series_uid: Mapped[str]
    fingerprint: Mapped[str]
    instances: Mapped[int]
    analysis: Mapped[str]  # The folder of masks and features, which versions may share.
    timings: Mapped[dict[str, Any] | None]  # Seconds by stage, when a worker made it.
    body: Mapped[str]  # The Report, as JSON.
    prior_uid: Mapped[str | None] = mapped_column(index=True)  # The study that it quotes.

    __table_args__ = (UniqueConstraint("study_id", "version"),)


class TrendQuote(Base):
    """Some version of a study's report has an earlier study in its trend."""

    __tablename__ = "trend_quotes"

    prior_uid: Mapped[str] = mapped_column(primary_key=True)
    study_id: Mapped[int] = of_study(primary_key=True, index=True)


class Event(Base):
    """One line of a study's journal."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = of_study(index=True)
    at: Mapped[datetime] = mapped_column(default=now)
    kind: Mapped[str]
    detail: Mapped[str]
    actor: Mapped[str | None]


class Change(Base):
    """One entry of the change feed. Entries become visible in the order of their `id`."""

    __tablename__ = "changes"
    __table_args__ = (Index(None, "site", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    study_id: Mapped[int] = of_study(index=True)
    study_uid: Mapped[str]
    site: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)
    status: Mapped[Status]
    version: Mapped[int | None]
    reason: Mapped[str | None]


class Delivery(Base):
    """One report version on its way to one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "destination", "due_at"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    study_id: Mapped[int] = of_study(index=True)
    version: Mapped[int]
    destination: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)
    due_at: Mapped[datetime] = mapped_column(default=now)
    delivered_at: Mapped[datetime | None]
    error: Mapped[str | None]


class Heartbeat(Base):
    __tablename__ = "heartbeats"

    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]  # "worker", "listener" or "scheduler"
    device: Mapped[str | None]
    seen_at: Mapped[datetime]
    consuming: Mapped[bool] = mapped_column(default=False)
    busy: Mapped[bool] = mapped_column(default=False)


class Counter(Base):
    """A total that never falls, whatever is erased."""

    __tablename__ = "counters"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]


class Erasure(Base):
    """The folder of an erased study, kept until no process can still be writing to it."""

    __tablename__ = "erasures"

    folder: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)


class Fit(Base):
    """A job that fits models on a site's outcomes, and what came of it."""

    __tablename__ = "fits"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    site: Mapped[str]
    positive: Mapped[str]
    negative: Mapped[str]
    keep_back_percent: Mapped[int]
    bootstraps: Mapped[int]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    state: Mapped[FitState] = mapped_column(default=FitState.QUEUED)
    stage: Mapped[str | None]
    done: Mapped[int] = mapped_column(default=0)  # Of the stage's steps.
    total: Mapped[int] = mapped_column(default=0)
    finished_at: Mapped[datetime | None]
    error: Mapped[str | None]
    notes: Mapped[str | None]  # One to a line.
    page: Mapped[str | None] = mapped_column(deferred=True)  # report.html


def of_fit() -> Mapped[int]:
    return mapped_column(ForeignKey("fits.id", ondelete="CASCADE"), primary_key=True)


class FittedModel(Base):
    __tablename__ = "fitted_models"

    fit_id: Mapped[int] = of_fit()
    name: Mapped[str] = mapped_column(primary_key=True)  # Of its score.
    digest: Mapped[str]
    body: Mapped[str]  # The ModelFile, as JSON.


class FittedOn(Base):
    """A study of a patient in a fit's cohort. It outlives erasure, since the study may return."""

    __tablename__ = "fitted_on"

    fit_id: Mapped[int] = of_fit()
    study_uid: Mapped[str] = mapped_column(primary_key=True)


class InstalledModel(Base):
    __tablename__ = "installed_models"

    digest: Mapped[str] = mapped_column(primary_key=True)
    first_seen_at: Mapped[datetime]


class Release(Base):
    """A site has let one model's probability into its reports."""

    __tablename__ = "releases"

    site: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    actor: Mapped[str]
    at: Mapped[datetime]
    validation: Mapped[dict[str, Any]]  # Its record at that time, as a Validation.
    shortfall: Mapped[str | None]  # Why it would not be released today.


class Meaning(Base):
    """A person's word on which of two classes an outcome belongs to. None is neither."""

    __tablename__ = "meanings"

    site: Mapped[str] = mapped_column(primary_key=True)
    positive: Mapped[str] = mapped_column(primary_key=True)
    negative: Mapped[str] = mapped_column(primary_key=True)
    outcome: Mapped[str] = mapped_column(primary_key=True)
    is_positive: Mapped[bool | None]


class LedgerEntry(Base):
    """Every model's probability for a study with an outcome. It can be worked out again."""

    __tablename__ = "ledger"

    study_id: Mapped[int] = of_study(primary_key=True)
    body: Mapped[str]


class Token(Base):
    __tablename__ = "tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    secret_hash: Mapped[str] = mapped_column(unique=True)
    roles: Mapped[str]  # Joined by commas.
    site: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class BrowserSession(Base):
    __tablename__ = "browser_sessions"

    secret_hash: Mapped[str] = mapped_column(primary_key=True)
    token_hash: Mapped[str]
    person: Mapped[dict[str, Any] | None]  # Name, roles and site, from the provider's claims.
    expires_at: Mapped[datetime]


class AuditEntry(Base):
    """Who saw or changed which study. It outlives the study's erasure."""

    __tablename__ = "audit"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(default=now)
    actor: Mapped[str]
    action: Mapped[str]
    study_uid: Mapped[str | None] = mapped_column(index=True)
    site: Mapped[str | None]
