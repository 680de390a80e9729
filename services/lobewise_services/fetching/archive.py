"""What fetching needs of an archive, whichever protocol it speaks."""

from dataclasses import dataclass
from typing import Protocol

from pydicom import Dataset
from pydicom.multival import MultiValue

from lobewise.volume.header import IDENTITY_KEYWORDS, PatientStudy
from lobewise_services.studies.details import tidy
from lobewise_services.studies.instances import UID

RETURNED = (
    "StudyInstanceUID",
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyDate",
    "StudyTime",
    "StudyDescription",
    "ModalitiesInStudy",
)
MOST_MATCHES = 10_000  # Far more than one day's CT, or one patient's.


class FetchError(Exception):
    """The archive did not answer, or refused. The message is ours, and names no patient."""


@dataclass(frozen=True)
class Found:
    details: PatientStudy
    modalities: tuple[str, ...]

    @property
    def uid(self) -> str:
        return self.details.study_instance_uid

    @property
    def may_have_ct(self) -> bool:
        return bool(UID.fullmatch(self.uid.encode())) and "CT" in (self.modalities or ["CT"])

    @classmethod
    def from_dataset(cls, match: Dataset) -> "Found":
        values = {
            field: str(match.get(key) or "").strip() for field, key in IDENTITY_KEYWORDS.items()
        }
        given = match.get("ModalitiesInStudy") or ()
        modalities = given if isinstance(given, MultiValue | tuple) else [given]
        return cls(tidy(PatientStudy(**values)), tuple(map(str, modalities)))


class Archive(Protocol):
    def find(self, keys: dict[str, str]) -> list[Found]:
        """The studies that match these DICOM keywords. An archive may ignore some of them."""

    def retrieve(self, uid: str) -> None:
        """Bring one study in through the usual intake."""
