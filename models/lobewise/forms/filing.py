"""Where a record system files a result, and how far it has come: what HL7 and FHIR share.

A PACS keeps every version side by side. A RIS keeps one result, and each version takes its place.
"""

from enum import Enum, auto
from uuid import UUID

from lobewise.forms.evidence import Evidence
from lobewise.forms.instance import derive_uuid
from lobewise.report.model import Report

TITLE = "Lobewise chest CT analysis"
WITHDRAWAL = (
    "This result is withdrawn. The patient ID or the accession number of its study was corrected, "
    "and the result was issued again under the new details."
)


class Stage(Enum):
    PRELIMINARY = auto()
    FINAL = auto()
    CORRECTED = auto()
    WITHDRAWN = auto()


def filing_id(report: Report) -> UUID:
    """The same for every version of a study, until its patient ID or its order is corrected."""
    patient, order = report.patient, report.study.accession_number
    return derive_uuid("filing", [report.study_instance_uid, patient.issuer, patient.id, order])


def stage_of(report: Report, evidence: Evidence) -> Stage:
    """Both standards' "corrected" also means "verified", so nothing unsigned is ever called it."""
    if report.verification is None:
        return Stage.PRELIMINARY
    return Stage.CORRECTED if evidence.signed_before else Stage.FINAL


def name_groups(name: str | None) -> dict[int, list[str]]:
    """A DICOM name's spellings (0 letters, 1 ideographs, 2 sounds), each in its five parts."""
    groups = [[*group.split("^", 4), *[""] * 4][:5] for group in (name or "").split("=", 2)]
    parts = [[part.strip(" ^") for part in group] for group in groups]
    return {place: group for place, group in enumerate(parts) if any(group)}
