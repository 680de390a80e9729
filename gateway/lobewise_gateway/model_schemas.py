"""The shapes of the requests and answers about a site's models and outcomes."""

from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from lobewise.fitting.record import Record
from lobewise.forms import wording
from lobewise.report.scores import SCORE_TITLES, Check, Classes, Standing
from lobewise_gateway.schemas import Schema
from lobewise_services.site_models.meanings import OTHER_DIAGNOSES
from lobewise_services.site_models.outcomes import USUAL_DAYS, Matched, State
from lobewise_services.site_models.records import ModelRecord
from lobewise_services.site_models.releases import why_not_releasable
from lobewise_services.store.tables import FitState
from lobewise_services.studies.models import Origin
from lobewise_services.studies.requests import MAX_OUTCOME_LENGTH

LISTED_ROWS = 1000
MAX_DAYS = 60


def _printable(text: str) -> str:
    if not (text.isprintable() and text.strip()):
        raise ValueError("must be printable text")
    return text.strip()


Label = Annotated[
    str,
    StringConstraints(min_length=1, max_length=200),
    AfterValidator(_printable),
]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class FitRequest(Request):
    positive: Label = Field(description="The outcome to predict, such as COVID-19.")
    negative: Label = Field(OTHER_DIAGNOSES, description="One outcome to set it against.")
    keep_back_percent: int = Field(
        0, ge=0, le=90, strict=True, description="Of each class, the latest patients to test it on."
    )
    bootstraps: int = Field(200, ge=0, le=1000, strict=True)


class MeaningRequest(Request):
    positive: Label
    negative: Label
    outcome: Label
    counts_as: Literal["positive", "negative", "neither"]


class OutcomeRequest(Request):
    """It names its study by an accession number, or by a patient ID and a date."""

    outcome: Label = Field(max_length=MAX_OUTCOME_LENGTH)
    accession_number: Label | None = None
    patient_id: Label | None = None
    day: date | None = Field(None, alias="date")
    days: int = Field(USUAL_DAYS, ge=0, le=MAX_DAYS, strict=True)
    replace: bool = Field(False, strict=True)


class RowEntry(Schema):
    row: int
    state: State
    accession_number: str
    patient_id: str
    date_text: str
    outcome: str
    study_instance_uid: str | None
    reason: str | None


class Import(Schema):
    columns: dict[str, str] = Field(description="The heading that was taken for each field.")
    counts: dict[State, int]
    recorded: int = Field(description="Zero for a preview.")
    rows: list[RowEntry] = Field(description=f"The first {LISTED_ROWS:,}, those in doubt first.")

    @classmethod
    def of(cls, columns: dict[str, str], matches: Sequence[Matched], recorded: int) -> Self:
        order = [State.UNMATCHED, State.DIFFERS, State.NEW, State.SAME]
        counts = Counter(each.state for each in matches)
        rows = [
            RowEntry(
                **vars(each.result),
                state=each.state,
                study_instance_uid=each.study.uid if each.study else None,
                reason=each.reason,
            )
            for each in sorted(matches, key=lambda each: order.index(each.state))[:LISTED_ROWS]
        ]
        return cls(
            columns=columns, counts={s: counts[s] for s in State}, recorded=recorded, rows=rows
        )


class FitEntry(Schema):
    id: int
    site: str
    positive: str
    negative: str
    keep_back_percent: int
    actor: str
    created_at: datetime
    state: FitState
    stage: str | None
    done: int = Field(description="Of the stage's `total` steps.")
    total: int
    finished_at: datetime | None
    error: str | None
    notes: str | None


class ReleaseEntry(Schema):
    actor: str
    at: datetime


class ModelWords(Schema):
    title: str
    question: str
    patients: str
    auc: str | None
    remarks: list[str]


class ModelEntry(Schema):
    id: str
    name: str = Field(description="Its key in a report's `scores`.")
    origin: Origin
    fit_id: int | None
    standing: Standing
    in_reports: bool = Field(description="New reports hold this model's score under `name`.")
    classes: Classes
    worst_validation: Check | None = Field(description="From its file, and not from this site.")
    record: Record = Field(description="On this site's patients, none of whom it was fitted on.")
    since_release: Record | None
    seen_first: int = Field(description="Patients whose score was in a report before the outcome.")
    left_out: dict[str, int] = Field(description="Patients, by the reason.")
    refusal: str | None = Field(description="Why it cannot be released. Null if it can.")
    release: ReleaseEntry | None
    shortfall: str | None
    wording: ModelWords = Field(description="As the page shows it. Not for programs to parse.")

    @classmethod
    def of(cls, tested: ModelRecord, in_reports: bool) -> Self:
        model = tested.model
        return cls(
            id=model.id,
            name=model.name,
            origin=model.origin,
            fit_id=model.fit_id,
            standing=model.standing,
            in_reports=in_reports,
            classes=model.file.classes,
            worst_validation=model.file.validation.worst,
            record=tested.record,
            since_release=tested.since_release,
            seen_first=tested.seen_first,
            left_out=tested.left_out,
            refusal=why_not_releasable(tested),
            release=model.release and ReleaseEntry.model_validate(model.release),
            shortfall=tested.shortfall,
            wording=_words(tested),
        )


class Question(Schema):
    classes: Classes
    meanings: dict[str, bool | None] = Field(description="True is positive, and null is neither.")


class SiteModels(Schema):
    site: str
    sites: list[str] = Field(description="All that this token may see.")
    outcomes: dict[str, int] = Field(description="Reported studies, by outcome.")
    waiting: int = Field(description="Studies that are not yet counted. Ask again.")
    models: list[ModelEntry]
    questions: list[Question]
    fits: list[FitEntry] = Field(description="Newest first.")


def _auc(record: Record) -> str | None:
    if record.auc is None:
        return None
    return wording.auc_words(Check(method="", auc=record.auc, auc_interval=record.auc_interval))


def _patients(record: Record) -> str:
    return f"{record.positives:,} positive and {record.negatives:,} negative patients"


def _words(tested: ModelRecord) -> ModelWords:
    file, later, record = tested.model.file, tested.since_release, tested.record
    worst = file.validation.worst
    remarks = [
        tested.seen_first
        and f"Readers could see the score before the outcome was recorded, for "
        f"{tested.seen_first:,} of {record.patients:,} patients. That may flatter it.",
        later and f"Since its release: {'; '.join(filter(None, [_patients(later), _auc(later)]))}.",
        *(f"{count:,} left out, since {why}." for why, count in tested.left_out.items()),
        f"Fitted on {file.cohort.name}.",
        worst
        and f"Its own worst validation: {wording.auc_words(worst)}. {worst.method.rstrip('.')}.",
    ]
    return ModelWords(
        title=SCORE_TITLES[tested.model.name],
        question=f"{file.classes.positive} versus {file.classes.negative}",
        patients=_patients(record),
        auc=_auc(record),
        remarks=[remark for remark in remarks if isinstance(remark, str)],
    )
