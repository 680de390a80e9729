"""A small record of one DICOM instance: all that series choice, geometry and reports need."""

from datetime import date
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydicom import uid

from lobewise.errors import DeclinedError
from lobewise.volume.elements import PIXEL_DATA, Buffer, DicomFile, map_file, walk
from lobewise.volume.limits import check_size
from lobewise.volume.values import Values, tags_of

# Every result of ours carries this as its ManufacturerModelName.
PRODUCT_NAME = "Lobewise"

NATIVE_TRANSFER_SYNTAXES = (
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
)
# In order of preference: lossless first.
DECODABLE_TRANSFER_SYNTAXES = (
    *NATIVE_TRANSFER_SYNTAXES,
    uid.JPEGLosslessSV1,
    uid.JPEGLossless,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.HTJ2K,
    uid.JPEGExtended12Bit,
)
CT_SOP_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
)

# Results copy these from their source, so that a PACS files them under the same study.
IDENTITY_KEYWORDS = {
    "patient_name": "PatientName",
    "patient_id": "PatientID",
    "issuer_of_patient_id": "IssuerOfPatientID",
    "patient_birth_date": "PatientBirthDate",
    "patient_sex": "PatientSex",
    "patient_age": "PatientAge",
    "study_instance_uid": "StudyInstanceUID",
    "study_date": "StudyDate",
    "study_time": "StudyTime",
    "study_id": "StudyID",
    "study_description": "StudyDescription",
    "accession_number": "AccessionNumber",
    "referring_physician_name": "ReferringPhysicianName",
}
_TEXT_KEYWORDS = {
    "sop_class_uid": "SOPClassUID",
    "sop_instance_uid": "SOPInstanceUID",
    "series_instance_uid": "SeriesInstanceUID",
    "frame_of_reference_uid": "FrameOfReferenceUID",
    "modality": "Modality",
    "series_description": "SeriesDescription",
    "institution": "InstitutionName",
}
GEOMETRY_KEYWORDS = """
    Rows Columns NumberOfFrames BitsAllocated PixelData ImagePositionPatient
    ImageOrientationPatient PixelSpacing SliceThickness SharedFunctionalGroupsSequence
    PerFrameFunctionalGroupsSequence PlanePositionSequence PlaneOrientationSequence
    PixelMeasuresSequence
"""
HEADER_TAGS = tags_of(
    " ".join([*IDENTITY_KEYWORDS.values(), *_TEXT_KEYWORDS.values(), GEOMETRY_KEYWORDS])
    + """
    SeriesNumber InstanceNumber ImageType ManufacturerModelName SamplesPerPixel BitsStored
    PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit LossyImageCompression
    ContrastBolusAgent ContrastBolusAgentSequence ContrastBolusUsageSequence
    ContrastBolusAgentAdministered CTReconstructionSequence ConvolutionKernel
    PixelValueTransformationSequence RescaleSlope RescaleIntercept RescaleType
    CTImageFrameTypeSequence FrameType FrameContentSequence TemporalPositionIndex
    TemporalPositionIdentifier FrameAcquisitionNumber AcquisitionNumber
    """
)
_NO_CONTRAST = {"", "NO", "NONE", "N/A", "NA", "0", "NATIVE", "NATIV", "NO CONTRAST", "WITHOUT"}

Vector = tuple[float, ...]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class PatientStudy(Record):
    """The patient and the study, spelled as in DICOM. An absent value is empty."""

    patient_name: str = ""
    patient_id: str = ""
    issuer_of_patient_id: str = ""
    patient_birth_date: str = ""
    patient_sex: str = ""
    patient_age: str = ""
    study_instance_uid: str = ""
    study_date: str = ""
    study_time: str = ""
    study_id: str = ""
    study_description: str = ""
    accession_number: str = ""
    referring_physician_name: str = ""

    @property
    def age_years(self) -> float | None:
        """From the stated age, else from the dates of birth and of the study."""
        per_year = {"D": 365.25, "W": 52.18, "M": 12.0, "Y": 1.0}
        age = self.patient_age.upper()
        count, unit = (age[:-1], age[-1]) if age[-1:] in per_year else (age, "Y")
        if count.isdecimal() and int(count) > 0:  # Anonymisers write 000Y.
            return int(count[:4]) / per_year[unit]
        try:
            born, seen = map(date.fromisoformat, (self.patient_birth_date, self.study_date))
        except ValueError:
            return 0.0 if count.isdecimal() and unit != "Y" else None
        years = seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
        # A baby is scanned on the day of birth. Anonymisers put 1900 or earlier in both dates.
        return float(years) if born <= seen and seen.year > 1900 else None


class Plane(Record):
    """Where one image lies, in DICOM's own terms."""

    position_mm: Vector
    orientation: Vector
    pixel_spacing_mm: Vector  # between rows, then between columns

    @property
    def normal(self) -> Vector:
        normal = np.cross(self.orientation[:3], self.orientation[3:])
        return tuple((normal / np.linalg.norm(normal)).tolist())


class Frame(Record):
    """One image of an instance."""

    plane: Plane | None
    image_type: tuple[str, ...]
    thickness_mm: float | None
    slope: float
    intercept: float
    rescale_type: str
    kernel: str
    contrast: bool
    temporal_position: int
    acquisition_number: int


class PixelFormat(Record):
    rows: int
    columns: int
    samples: int
    bits_allocated: int
    bits_stored: int
    signed: bool
    padding: tuple[int, int] | None  # the lowest and highest stored value
    lossy: bool


class InstanceHeader(Record):
    format_version: Literal[1] = 1
    identity: PatientStudy
    transfer_syntax_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    series_instance_uid: str
    frame_of_reference_uid: str
    modality: str
    series_description: str
    institution: str = ""
    series_number: int | None
    instance_number: int | None
    own_result: bool
    pixels: PixelFormat | None
    frames: tuple[Frame, ...]  # empty unless this is a CT image

    @property
    def is_ct(self) -> bool:
        return self.sop_class_uid in CT_SOP_CLASSES or self.modality == "CT"


def read_header(file: Path | Buffer, transfer_syntax_uid: str | None = None) -> InstanceHeader:
    """The record of a DICOM file or, given its transfer syntax, of a bare data set.

    Declines a broken file, and a CT image past the limits. UIDs are passed on unchecked.
    """
    data = map_file(file) if isinstance(file, Path) else file
    return _describe(walk(data, HEADER_TAGS, transfer_syntax_uid))


def read_plane(values: Values) -> Plane | None:
    """An image's plane, or None if it states none or an impossible one."""
    position = values.numbers("ImagePositionPatient", 3)
    orientation = values.numbers("ImageOrientationPatient", 6)
    spacing = values.numbers("PixelSpacing", 2)
    if not (position and orientation and spacing) or not 0.01 < min(spacing) <= max(spacing) < 20:
        return None
    a, b, c, d, e, f = orientation
    errors = (a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, a * d + b * e + c * f)
    if max(map(abs, errors)) > 0.02:
        return None
    return Plane(position_mm=position, orientation=orientation, pixel_spacing_mm=spacing)


def _describe(file: DicomFile) -> InstanceHeader:
    values = Values.from_file(file)
    text = {field: values.text(keyword) for field, keyword in _TEXT_KEYWORDS.items()}
    pixels = read_pixel_format(values)
    frames: tuple[Frame, ...] = ()
    if text["sop_class_uid"] in CT_SOP_CLASSES and pixels is None:
        raise DeclinedError("The CT image has no pixel data: the file is truncated or corrupt.")
    if pixels and (text["sop_class_uid"] in CT_SOP_CLASSES or text["modality"] == "CT"):
        count = values.integer("NumberOfFrames") or 1
        stored_bytes = len(file.elements[PIXEL_DATA])
        check_size(count, pixels.rows, pixels.columns, stored_bytes)
        size = count * pixels.rows * pixels.columns * pixels.bits_allocated // 8
        native = file.transfer_syntax_uid in NATIVE_TRANSFER_SYNTAXES
        if native and stored_bytes < size:
            raise DeclinedError("The pixel data is shorter than the image that the header claims.")
        if count == (values.count("PerFrameFunctionalGroupsSequence") or 1):
            frames = tuple(map(_read_frame, values.frames()))
    return InstanceHeader(
        identity=PatientStudy(
            **{field: values.text(key) for field, key in IDENTITY_KEYWORDS.items()}
        ),
        transfer_syntax_uid=file.transfer_syntax_uid,
        series_number=values.integer("SeriesNumber"),
        instance_number=values.integer("InstanceNumber"),
        own_result=values.text("ManufacturerModelName") == PRODUCT_NAME,
        pixels=pixels,
        frames=frames,
        **text,
    )


def read_pixel_format(values: Values) -> PixelFormat | None:
    rows, columns, bits = map(values.binary, ("Rows", "Columns", "BitsAllocated"))
    if not (rows and columns and bits and isinstance(values.elements.get(PIXEL_DATA), memoryview)):
        return None
    signed = bool(values.binary("PixelRepresentation"))
    stated = [values.binary(key, signed) for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    padding = [value for value in stated if value is not None]
    return PixelFormat(
        rows=rows,
        columns=columns,
        samples=values.binary("SamplesPerPixel") or 1,
        bits_allocated=bits,
        bits_stored=min(values.binary("BitsStored") or bits, bits),
        signed=signed,
        padding=(min(padding), max(padding)) if padding else None,
        lossy=values.text("LossyImageCompression") == "01",
    )


def _read_frame(values: Values) -> Frame:
    image_type = values.text("FrameType") or values.text("ImageType")
    thickness = values.number("SliceThickness")
    agent = values.text("ContrastBolusAgent").upper() not in _NO_CONTRAST
    agent = agent or values.count("ContrastBolusAgentSequence") > 0
    return Frame(
        plane=read_plane(values),
        image_type=tuple(term.strip() for term in image_type.upper().split("\\")),
        thickness_mm=thickness if thickness and thickness > 0 else None,
        slope=values.number("RescaleSlope") or 1.0,
        intercept=values.number("RescaleIntercept") or 0.0,
        rescale_type=values.text("RescaleType").upper(),
        kernel=values.text("ConvolutionKernel"),
        contrast=agent and values.text("ContrastBolusAgentAdministered") != "NO",
        temporal_position=values.binary("TemporalPositionIndex")
        or values.integer("TemporalPositionIdentifier")
        or 0,
        acquisition_number=values.binary("FrameAcquisitionNumber")
        or values.integer("AcquisitionNumber")
        or 0,
    )
