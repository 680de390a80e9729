"""The shapes of the API's answers."""

from contextlib import suppress
from datetime import date, datetime
from typing import Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from lobewise.report.model import Report
from lobewise_gateway.wording import StudyWords, word_study
from lobewise_services.store.tables import DeliveryState, Status, Study

Item = TypeVar("Item")


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True)


class Page(Schema, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="The cursor of the next page; null on the last.")


class StudySummary(Schema):
    study_instance_uid: str
    status: Status
    reason: str | None = Field(description="Why it was skipped or failed.")
    site: str
    patient_id: str
    patient_name: str = Field(description="As in DICOM: FAMILY^GIVEN.")
    birth_date: date | None
    sex: str
    accession_number: str
    description: str
    study_date: date | None
    received_at: datetime
    urgent: bool = Field(description="The order is urgent. Expediting does not make it so.")
    held: bool = Field(description="Another patient's images wait for an operator. No signing.")
    fetched: bool = Field(description="Fetched from an archive, not sent for reading.")
    version: int | None = Field(description="Of the current report.")
    verified_version: int | None = Field(description="The last version that a reader signed.")
    report_status: Literal["preliminary", "verified"] | None
    lesion_percent: float | None
    severity_score: int | None
    outcome: str | None
    wording: StudyWords = Field(description="As the pages show it. Not for programs to parse.")

    @classmethod
    def from_study(cls, study: Study, **more: object) -> Self:
        signed = "verified" if study.verified_version == study.version else "preliminary"
        lesion_percent = study.lesion_percent if study.lesion_percent >= 0 else None
        return cls(
            study_instance_uid=study.uid,
            status=study.status,
            reason=study.reason,
            site=study.site,
            patient_id=study.patient_id,
            patient_name=study.patient_name,
            birth_date=_day(study.birth_date),
            sex=study.sex,
            accession_number=study.accession_number,
            description=study.description,
            study_date=_day(study.study_date),
            received_at=study.created_at,
            urgent=study.urgent,
            held=study.held,
            fetched=study.fetched,
            version=study.version,
            verified_version=study.verified_version,
            report_status=signed if study.version else None,
            lesion_percent=lesion_percent,
            severity_score=study.severity_score,
            outcome=study.outcome,
            wording=word_study(study.patient_name, lesion_percent, study.severity_score),
            **more,
        )


def _day(dicom_date: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(dicom_date)
    return None


class SeriesEntry(Schema):
    series_instance_uid: str = Field(validation_alias="uid")
    modality: str
    description: str
    instances: int
    used: bool
    reason: str = Field(description="Why it was or was not used.")


class EventEntry(Schema):
    at: datetime
    kind: str
    detail: str
    actor: str | None


class VersionEntry(Schema):
    version: int
    created_at: datetime
    cause: str
    author: str | None = Field(description="Null for an automatic version.")
    verified: bool


class DeliveryEntry(Schema):
    id: int
    destination: str
    version: int
    state: DeliveryState
    attempts: int
    due_at: datetime
    delivered_at: datetime | None
    error: str | None


class StudyDetail(StudySummary):
    images_removed_at: datetime | None
    series: list[SeriesEntry]
    events: list[EventEntry] = Field(description="The journal, oldest first.")
    versions: list[VersionEntry]
    deliveries: list[DeliveryEntry]


class ServedReport(Report):
    update_pending: bool = Field(description="The study is being looked at again.")
    update_error: str | None = Field(description="Why the last rerun gave no newer report.")


class Pending(Schema):
    study_instance_uid: str
    status: Status


class ChangeEntry(Schema):
    cursor: str
    at: datetime
    study_instance_uid: str
    site: str
    status: Status = Field(description="`reported`, `skipped` or `failed`.")
    version: int | None
    reason: str | None


class ChangePage(Schema):
    items: list[ChangeEntry]
    next: str = Field(description="Never null: pass it as `since` to go on, now or later.")
