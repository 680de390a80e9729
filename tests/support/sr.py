"""Reading our SR as docs/dicom.md tells programs to."""

import highdicom as hd
from pydicom import dcmread
from pydicom.sr.coding import Code

GROUP = Code("125007", "DCM", "Measurement Group")


def groups_of(file) -> dict[str, hd.sr.MeasurementsAndQualitativeEvaluations]:
    """Every measurement group in the tree, by tracking identifier."""
    found = hd.sr.utils.find_content_items(dcmread(file), name=GROUP, recursive=True)
    groups = [hd.sr.MeasurementsAndQualitativeEvaluations.from_sequence([each]) for each in found]
    return {group.tracking_identifier: group for group in groups}


def numbers(group) -> dict[str, float]:
    return {measurement.name.meaning: measurement.value for measurement in group.get_measurements()}
