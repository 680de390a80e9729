"""The report. Every other form (SR, PDF, pages) is drawn from this one."""

from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, WithJsonSchema

from lobewise.report.anatomy import Lobe
from lobewise.report.measurements import Burden, BurdenChange, Frozen, PleuralChange, PleuralSpaces
from lobewise.report.scores import Scores
from lobewise.report.signs import Sign, Value

NOTICE = "Research software, not a medical device."

PointMm = Annotated[tuple[float, float, float], Field(description="DICOM's LPS millimetres.")]
# JSON Schema's own "time" format demands a UTC offset, which DICOM's times lack.
LocalTime = Annotated[time, WithJsonSchema({"type": "string", "description": "At the scanner."})]


def not_assessed_beside(pleura: PleuralSpaces | None, answered: Collection[str] = ()) -> str:
    """Finding no free air is no assessment of pneumothorax. A reader's answer is one."""
    left_out = {
        "pleural_effusion": "pleural effusion" * (pleura is None),
        "pulmonary_embolism": "embolism",
        "pneumothorax": "pneumothorax" * (not any(space.air_ml for _, space in pleura or ())),
    }
    named = ", ".join(words for sign, words in left_out.items() if words and sign not in answered)
    subject = f"{named} and nodules" if named else "nodules"
    return (
        f"{subject.capitalize()} were not assessed, and opacities may include tumour or collapse."
    )


class Status(StrEnum):
    PRELIMINARY = "preliminary"
    VERIFIED = "verified"


class Patient(Frozen):
    """As the images give it. What they leave out is null."""

    id: str | None = None
    issuer: str | None = None
    name: str | None = None
    birth_date: date | None = None
    sex: str | None = None
    age_years: float | None = None


class Study(Frozen):
    accession_number: str | None = None
    description: str | None = None
    performed_on: date | None = None
    performed_at: LocalTime | None = None


class Series(Frozen):
    """The images that were analysed."""

    description: str | None = None
    institution: str | None = Field(default=None, description="Where they say they were made.")
    slice_count: int
    slice_thickness_mm: float
    contrast: bool = False


class Lobes(Frozen):
    """A lobe that was not found has no volume, and a null percentage and score."""

    left_upper: Burden
    left_lower: Burden
    right_upper: Burden
    right_middle: Burden
    right_lower: Burden

    def items(self) -> Iterator[tuple[Lobe, Burden]]:
        return ((lobe, getattr(self, lobe.key)) for lobe in Lobe)


class SeparateLesion(Frozen):
    """One connected lesion."""

    id: int = Field(description="1 is the largest. Ids hold within one mask only.")
    lobe: str = Field(description="The lobe that holds most of it.")
    volume_ml: float
    lobes_ml: dict[str, float] = Field(default={}, description="Its share of each lobe, if any.")
    ground_glass_ml: float
    consolidation_ml: float
    mean_hu: float
    rounded: bool
    point_mm: PointMm = Field(description="A point inside it, in DICOM's LPS millimetres.")


class KeySlice(Frozen):
    """An axial level worth a look."""

    caption: str
    point_mm: PointMm
    slice_index: int = Field(description="From 0, along the third axis of the input's grid.")
    sign: str | None = Field(default=None, description="The sign that it shows.")


class ReaderInput(Frozen):
    """What a reader has said. Later automatic versions keep it."""

    signs: dict[str, Value] = Field(default={}, description="Null makes a sign unknown.")
    clinical: dict[str, Value] = Field(default={})
    conclusion: int | None = Field(default=None, description="Schuster's five levels.")
    rsna_category: str | None = None
    co_rads: int | None = None
    impression: str | None = None


class Predecessor(Frozen):
    """The version that this one replaces, and with it every version from 1 on."""

    version: int
    reason: str
    created_at: tuple[AwareDatetime, ...] = Field(description="Of each earlier version, in order.")


class Verification(Frozen):
    name: str
    at: AwareDatetime
    organization: str | None = None


class Earlier(Frozen):
    """A study from before the previous one."""

    study_instance_uid: str | None
    performed_on: date | None
    lungs: Burden


class Change(Frozen):
    """The difference from the patient's previous study."""

    study_instance_uid: str | None
    performed_on: date | None
    days: int | None
    previous: Burden
    lungs: BurdenChange
    left_lung: BurdenChange | None = None
    right_lung: BurdenChange | None = None
    lobes: dict[str, BurdenChange]
    pleura: dict[str, PleuralChange] | None = Field(default=None, description="By side.")
    caveats: tuple[str, ...] = ()
    earlier: tuple[Earlier, ...] = Field(default=(), description="With whole lungs, oldest first.")


class Provenance(Frozen):
    software_version: str
    networks: dict[str, str] = Field(description="The version of each segmentation network.")
    diagnosis_models: dict[str, str] = Field(description="The version of each diagnostic model.")
    device: str
    spacing_mm: float
    smoothing_sigma_mm: float
    mask_corrected: bool = Field(default=False, description="A reader changed the masks.")
    lobes_corrected: bool = Field(default=False, description="That changed the lobes too.")
    timings_s: dict[str, float] = Field(description="Seconds by stage.")


class Report(Frozen):
    """One version of the findings on one study. The UIDs are null for a NIfTI file."""

    schema_version: Literal[1] = 1
    version: int = 1
    status: Status = Status.PRELIMINARY
    created_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    study_instance_uid: str | None = None
    series_instance_uid: str | None = None
    notice: str = NOTICE
    site_name: str | None = Field(default=None, description="From the service's settings.")
    patient: Patient = Patient()
    study: Study = Study()
    series: Series
    impression: str | None = Field(default=None, description="The reader's own words.")
    findings_text: str | None = Field(default=None, description="The findings, as if dictated.")
    coverage: Literal["whole", "sliver_missing", "partial"]
    lungs: Burden
    left_lung: Burden | None = Field(default=None, description="Null if it was not measured.")
    right_lung: Burden | None = None
    lobes: Lobes
    pleura: PleuralSpaces | None = Field(default=None, description="Null if it was not measured.")
    lesions: tuple[SeparateLesion, ...] = Field(description="Largest first, without specks.")
    key_slices: tuple[KeySlice, ...]
    signs: dict[str, Sign] = Field(description="Every sign, with the reader's word on top.")
    automatic_signs: dict[str, Sign] = Field(description="What was measured or suggested.")
    reader: ReaderInput = ReaderInput()
    scores: Scores
    not_assessed: str = not_assessed_beside(None)
    warnings: tuple[str, ...] = ()
    change: Change | None = None
    predecessor: Predecessor | None = None
    verification: Verification | None = None
    provenance: Provenance
