"""Whose study this is, and which images were read, in the report's own terms."""

from collections.abc import Callable
from datetime import date, time
from typing import TypeVar

from lobewise.report.model import Patient, Series, Study
from lobewise.volume.header import PatientStudy
from lobewise.volume.model import Volume

OLDEST = 130  # Anything more comes from a placeholder for the date of birth.

_Parsed = TypeVar("_Parsed")


def describe_patient(identity: PatientStudy) -> Patient:
    age_years = identity.age_years
    return Patient(
        id=identity.patient_id or None,
        issuer=identity.issuer_of_patient_id or None,
        name=identity.patient_name or None,
        birth_date=_parse(date.fromisoformat, identity.patient_birth_date),
        sex=identity.patient_sex or None,
        age_years=round(age_years, 2) if age_years is not None and age_years <= OLDEST else None,
    )


def describe_study(identity: PatientStudy) -> Study:
    return Study(
        accession_number=identity.accession_number or None,
        description=identity.study_description or None,
        performed_on=_parse(date.fromisoformat, identity.study_date),
        performed_at=_parse(time.fromisoformat, identity.study_time),
    )


def describe_series(volume: Volume) -> Series:
    if source := volume.source:
        return Series(
            description=source.series_description or None,
            institution=source.institution or None,
            slice_count=len(source.slices),
            slice_thickness_mm=round(source.slice_thickness_mm, 3),
            contrast=source.contrast,
        )
    # NIfTI records no thickness, and may store its axes in any order.
    return Series(
        slice_count=volume.grid.shape_zyx[0],
        slice_thickness_mm=round(volume.grid.spacing_xyz_mm.max(), 3),
    )


def _parse(parser: Callable[[str], _Parsed], text: str) -> _Parsed | None:
    """Anonymisers leave empty and impossible dates."""
    try:
        return parser(text)
    except ValueError:
        return None
