"""What the DICOM results share: their UIDs, their study and their encoding."""

import re
import uuid
from datetime import UTC, date, datetime
from io import BytesIO
from typing import Any, Literal

from pydicom import DataElement, Dataset
from pydicom.config import IGNORE
from pydicom.datadict import dictionary_VR
from pydicom.uid import CTImageStorage
from pydicom.valuerep import format_number_as_ds

from lobewise import __version__
from lobewise.forms.wording import printable, replaced_versions
from lobewise.report.model import Report
from lobewise.volume.header import IDENTITY_KEYWORDS, PRODUCT_NAME
from lobewise.volume.source import SourceSeries

Kind = Literal["SEG", "SR", "PDF", "OVERLAY"]

_NAMESPACE = uuid.UUID("5d0b7c0e-3f55-4b0a-9a56-6f1c2e7d8b41")
_SERIES_NUMBERS = {"SEG": 9100, "SR": 9200, "PDF": 9300, "OVERLAY": 9400}
_TITLES = {"SEG": "masks", "SR": "report", "PDF": "PDF", "OVERLAY": "overlay"}
_UID = re.compile(r"(?=.{1,64}$)[0-9]+(\.[0-9]+)*")
_TIME = re.compile(r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d{1,6})?)?)?", re.ASCII)


def derive_uid(*parts: object) -> str:
    """A UID that is the same for the same parts (PS3.5 B.2)."""
    return f"2.25.{derive_uuid(*parts).int}"


def derive_uuid(*parts: object) -> uuid.UUID:
    return uuid.uuid5(_NAMESPACE, " ".join(map(str, parts)))


def result_uids(
    kind: Kind, source: SourceSeries, version: int, created_at: datetime
) -> tuple[str, str]:
    """The series and instance UIDs of one form of one version, the same whenever it is drawn."""
    study = source.identity.study_instance_uid
    seed = (kind, study, version, created_at.astimezone(UTC).isoformat())
    return derive_uid("series", *seed), derive_uid("instance", *seed)


def with_usable_uids(source: SourceSeries) -> SourceSeries:
    """A source whose empty or malformed UIDs are replaced, so that results can still be written."""
    seed = derive_uid(source.model_dump_json())

    def usable(uid: str, role: object) -> str:
        return uid if _UID.fullmatch(uid) else derive_uid(seed, role)

    study = usable(source.identity.study_instance_uid, "study")
    slices = tuple(
        s.model_copy(
            update={
                "sop_class_uid": s.sop_class_uid
                if _UID.fullmatch(s.sop_class_uid)
                else CTImageStorage,
                "sop_instance_uid": usable(s.sop_instance_uid, "frames" if s.frame_number else k),
            }
        )
        for k, s in enumerate(source.slices)
    )
    return source.model_copy(
        update={
            "identity": source.identity.model_copy(update={"study_instance_uid": study}),
            "series_instance_uid": usable(source.series_instance_uid, "series"),
            "frame_of_reference_uid": usable(source.frame_of_reference_uid, "frame of reference"),
            "slices": slices,
        }
    )


def common_arguments(kind: Kind, report: Report, source: SourceSeries) -> dict[str, Any]:
    """What every highdicom constructor takes. Each version of each form is a series of its own."""
    series_uid, instance_uid = result_uids(kind, source, report.version, report.created_at)
    description = f"{PRODUCT_NAME} {_TITLES[kind]} v{report.version}"
    if kind in ("SR", "PDF"):
        description += f" {report.status}"
        if report.predecessor:
            description += f", replaces {replaced_versions(report)}"
    local = report.created_at.astimezone()  # DICOM's times are the site's.
    return {
        "series_instance_uid": series_uid,
        "sop_instance_uid": instance_uid,
        "series_number": _SERIES_NUMBERS[kind] + report.version % 100,
        "instance_number": report.version,
        "series_description": description,
        "manufacturer": PRODUCT_NAME,
        "manufacturer_model_name": PRODUCT_NAME,
        "software_versions": __version__,
        "content_date": local.date(),
        "content_time": local.time(),
        "series_date": local.date(),
        "series_time": local.time(),
        "specific_character_set": "ISO_IR 192",
    }


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def decimals(values: Any) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]


def reference(sop_class_uid: str, sop_instance_uid: str) -> Dataset:
    return item(ReferencedSOPClassUID=sop_class_uid, ReferencedSOPInstanceUID=sop_instance_uid)


def source_instances(source: SourceSeries) -> list[tuple[str, str]]:
    """The class and instance UIDs of the images that were used."""
    return list(dict.fromkeys((s.sop_class_uid, s.sop_instance_uid) for s in source.slices))


def stand_in(
    source: SourceSeries, sop_class_uid: str, sop_instance_uid: str, series_uid: str
) -> Dataset:
    """An instance of the study, as highdicom wants it, with the patient left blank.

    highdicom rejects or logs the odd values that real headers hold, so `finish` fills them in.
    """
    blank = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate"
    return item(
        **dict.fromkeys([*blank.split(), "StudyTime"]),
        StudyInstanceUID=source.identity.study_instance_uid,
        SeriesInstanceUID=series_uid,
        SOPClassUID=sop_class_uid,
        SOPInstanceUID=sop_instance_uid,
    )


def finish(dataset: Dataset, source: SourceSeries) -> Dataset:
    """Put a result into its source's patient and study."""
    for field, keyword in IDENTITY_KEYWORDS.items():
        value = _conforming(keyword, getattr(source.identity, field))
        if value or keyword in dataset:
            set_text(dataset, keyword, value)
    # Nothing may depend on the time of drawing: one UID must always stand for the same bytes.
    for equipment in dataset.get("ContributingEquipmentSequence", ()):
        equipment.pop("ContributionDateTime", None)
    dataset.InstanceCreationDate = dataset.ContentDate
    dataset.InstanceCreationTime = dataset.ContentTime
    return dataset


def set_text(dataset: Dataset, keyword: str, value: str) -> None:
    """Set users' text as one value, unvalidated, because pydicom's warnings would quote it."""
    value = printable(value).replace("\\", "/")
    dataset.add(DataElement(keyword, dictionary_VR(keyword), value, validation_mode=IGNORE))


def encode(dataset: Dataset) -> bytes:
    dataset.save_as(file := BytesIO(), enforce_file_format=True)
    return file.getvalue()


def _conforming(keyword: str, value: str) -> str:
    """Names and IDs stay as they came, for the PACS to match. Other malformed values go."""
    match dictionary_VR(keyword):
        case "DA":
            try:
                return date.fromisoformat(value.replace(".", "-")).isoformat().replace("-", "")
            except ValueError:
                return ""
        case "TM":
            return value if _TIME.fullmatch(value := value.replace(":", "")) else ""
        case "AS":
            return value.zfill(4) if re.fullmatch(r"[0-9]{1,3}[DWMY]", value) else ""
        case "CS":
            return value.upper() if value.upper() in ("M", "F", "O") else ""
    return value
