"""A report as one row of a table, whose columns follow the declared measurements."""

from enum import StrEnum
from functools import reduce

from lobewise.report.anatomy import Lobe
from lobewise.report.measurements import Burden, PleuralSpace, PleuralSpaces, declared
from lobewise.report.model import Report
from lobewise.report.signs import Value

STATUS, NOTE = "scan_status", "scan_note"


class ScanStatus(StrEnum):
    """Only a scan that was `analysed` enters a fit."""

    ANALYSED = "analysed"
    PARTIAL = "partial"
    CHILD = "child"
    DECLINED = "declined"
    FAILED = "failed"


# Each column, and the way to its value in the report.
IDENTIFIERS = {
    "patient_id": ("patient", "id"),
    "accession_number": ("study", "accession_number"),
    "study_date": ("study", "performed_on"),
    "study_instance_uid": ("study_instance_uid",),
    "series_instance_uid": ("series_instance_uid",),
}
_PARTS = {
    "": ("lungs",),
    "left_lung_": ("left_lung",),
    "right_lung_": ("right_lung",),
    **{f"{lobe.key}_": ("lobes", lobe.key) for lobe in Lobe},
}
MEASUREMENTS = {
    "coverage": ("coverage",),
    **{name: ("series", name) for name in ("slice_count", "slice_thickness_mm", "contrast")},
    **{part + name: (*way, name) for part, way in _PARTS.items() for name in declared(Burden)},
    **{
        f"pleura_{side}_{name}": ("pleura", side, name)
        for side in PleuralSpaces.model_fields
        for name in declared(PleuralSpace)
    },
}


def report_row(report: Report) -> dict[str, Value]:
    data = report.model_dump(mode="json", exclude={"scores", "signs", "automatic_signs"})
    return {
        name: reduce(lambda part, key: part and part[key], way, data)  # type: ignore[misc]
        for name, way in (IDENTIFIERS | MEASUREMENTS).items()
    }
