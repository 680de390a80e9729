"""Coded concepts. What has no standard code is in the private scheme 99LOBEWISE."""

from pydicom.sr.coding import Code

from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.report.measurements import Concept
from lobewise.report.segments import Segment

PRIVATE_SCHEME = "99LOBEWISE"

# Spelled out, because pydicom's dictionary of codes takes long to load and to search.
CT_CHEST = Code("24627-2", "LN", "CT Chest")
IMAGING_REPORT = Code("18748-4", "LN", "Diagnostic Imaging Report")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
SUMMARY = Code("55112-7", "LN", "Summary")
DERIVED = Code("126011", "DCM", "Derived Imaging Measurements")
STUDY = Code("113014", "DCM", "Study")
COMMENT = Code("121106", "DCM", "Comment")
DEVICE = Code("121007", "DCM", "Device")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
SEGMENTATION = Code("113076", "DCM", "Segmentation")
SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
PROBABILITY = Code("122157", "DCM", "Probability")
ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
ABNORMALITY = Code("49755003", "SCT", "Morphologically Abnormal Structure")
LUNG = Code("39607008", "SCT", "Lung")
PLEURA = Code("3120008", "SCT", "Pleura")
LEFT = Code("7771000", "SCT", "Left")
RIGHT = Code("24028007", "SCT", "Right")
PRESENT = Code("52101004", "SCT", "Present")
ABSENT = Code("272519000", "SCT", "Absent")

NO_UNITS = Code("1", "UCUM", "no units")

_UPPER_LOBE = Code("45653009", "SCT", "Upper lobe of lung")
_LOWER_LOBE = Code("90572001", "SCT", "Lower lobe of lung")
# Each with its laterality, unless the code holds it.
_LOBES = {
    Lobe.LEFT_UPPER: (_UPPER_LOBE, LEFT),
    Lobe.LEFT_LOWER: (_LOWER_LOBE, LEFT),
    Lobe.RIGHT_UPPER: (_UPPER_LOBE, RIGHT),
    Lobe.RIGHT_MIDDLE: (Code("72481006", "SCT", "Middle lobe of right lung"), None),
    Lobe.RIGHT_LOWER: (_LOWER_LOBE, RIGHT),
}
_SIGNS = {
    "ground_glass": Code("112120", "DCM", "Ground glass opacity"),
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
    "halo": Code("112073", "DCM", "Halo sign"),
    "air_bronchogram": Code("112071", "DCM", "Air bronchogram"),
    "tree_in_bud": Code("112127", "DCM", "Tree-in-bud sign"),
    "pleural_effusion": Code("60046008", "SCT", "Pleural effusion"),
    "pneumothorax": Code("36118008", "SCT", "Pneumothorax"),
    "lymphadenopathy": Code("30746006", "SCT", "Lymphadenopathy"),
}


def private(name: str, meaning: str) -> Code:
    """A concept of ours. Its value is its name in the JSON report."""
    return Code(name, PRIVATE_SCHEME, meaning[:64])


def coded(concept: Concept, field: str = "") -> Code:
    """A declared concept or unit. One of ours takes the name of its field."""
    return Code(concept.value or field, concept.scheme or PRIVATE_SCHEME, concept.meaning)


def term_code(name: str, label: str) -> Code:
    return _SIGNS.get(name) or private(name, label)


def segment_codes(segment: Segment) -> tuple[Code, Code, Code | None]:
    """A segment's category, type and laterality."""
    if isinstance(segment.part, Lesion):
        return ABNORMALITY, _SIGNS[segment.key], None
    if isinstance(segment.part, Pleura):
        return ABNORMALITY, _SIGNS["pleural_effusion"], None
    return ANATOMY, *_LOBES[segment.part]
