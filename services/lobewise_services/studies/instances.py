"""The few tags that say where an instance belongs, and whether two files hold one image."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pynetdicom.dsutils import split_dataset

from lobewise.errors import DeclinedError
from lobewise.volume.elements import PIXEL_DATA, Buffer, map_file, walk
from lobewise.volume.header import (
    CT_SOP_CLASSES,
    IDENTITY_KEYWORDS,
    PRODUCT_NAME,
    Frame,
    InstanceHeader,
    PatientStudy,
    read_header,
)
from lobewise.volume.pixels import Frames
from lobewise.volume.values import Values, tags_of
from lobewise_services.store.database import MEGABYTE
from lobewise_services.studies.details import tidy

# Looser than PS3.5 9.1, which scanners break with leading zeros.
UID = re.compile(rb"[0-9][0-9.]{0,63}")
UID_KEYWORDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
SIZE_KEYWORDS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated")
# Instances that agree in these, undecoded, are taken in alike.
ALIKE_KEYWORDS = (
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyDate",
    "ManufacturerModelName",
)
TAGS = tags_of(
    " ".join([*UID_KEYWORDS, *SIZE_KEYWORDS, *ALIKE_KEYWORDS, *IDENTITY_KEYWORDS.values()])
    + " NumberOfFrames RequestedProcedurePriority"
)
LAST_TAG = max(TAGS)
ROUNDING = 1e-3  # Archives write decimal strings again, with other digits.


@dataclass(frozen=True)
class InstanceTags:
    sop_class_uid: str
    sop_instance_uid: str
    study_uid: str
    series_uid: str
    transfer_syntax: str
    frames: int
    decoded_bytes: int
    values: Values

    @property
    def is_ct(self) -> bool:
        return self.sop_class_uid in CT_SOP_CLASSES

    @property
    def is_own_result(self) -> bool:
        return self.values.text("ManufacturerModelName") == PRODUCT_NAME

    @property
    def is_urgent(self) -> bool:
        return self.values.text("RequestedProcedurePriority") in ("STAT", "HIGH")

    def batch(self) -> tuple[object, ...]:
        return self.study_uid, self.is_ct, *map(self.values.raw, ALIKE_KEYWORDS)

    def details(self) -> PatientStudy:
        # PostgreSQL indexes no long text.
        values = {field: self.values.text(key)[:256] for field, key in IDENTITY_KEYWORDS.items()}
        return tidy(PatientStudy(**values))


def read_tags(content: Buffer) -> InstanceTags:
    """Damage past these tags is found later, when the study can give it as its reason."""
    file = walk(content, TAGS, last_tag=LAST_TAG)
    values = Values.from_file(file)
    uids = []
    for keyword in UID_KEYWORDS:
        if not UID.fullmatch(uid := values.raw(keyword).strip(b"\0 ")):
            raise DeclinedError(f"{keyword} is missing or malformed")
        uids.append(uid.decode())
    sop_class, sop_instance, study, series = uids
    rows, columns, samples, bits = (values.binary(keyword) or 1 for keyword in SIZE_KEYWORDS)
    frames = max(values.integer("NumberOfFrames") or 1, 1)
    return InstanceTags(
        sop_class,
        sop_instance,
        study,
        series,
        file.transfer_syntax_uid,
        frames=frames,
        decoded_bytes=rows * columns * samples * frames * bits // 8,
        values=values,
    )


def is_broken(path: Path) -> bool:
    """Whether its header cannot be read or, for CT, its pixels cannot be decoded."""
    try:
        header = read_header(path)
        if header.frames:
            frames = _pixels(path, header)
            for index in range(len(header.frames)):
                frames[index]
    except DeclinedError:
        return True
    return False


def same_bytes(first: Path, second: Path) -> bool:
    """But for their file meta."""
    try:
        offsets = split_dataset(first)[1], split_dataset(second)[1]
    except Exception:  # noqa: BLE001  pydicom has no one error for damage.
        return False
    with first.open("rb") as one, second.open("rb") as other:
        one.seek(offsets[0])
        other.seek(offsets[1])
        while (chunk := one.read(MEGABYTE)) == other.read(MEGABYTE):
            if not chunk:
                return True
    return False


def same_image(first: Path, second: Path) -> bool:
    """The same pixels, geometry and rescale, whatever the encoding and the other tags.

    Only CT is decoded. Other objects play no part in a report, and their bytes must agree.
    """
    try:
        one, other = read_header(first), read_header(second)
        if one.pixels is None or other.pixels is None:
            return one.pixels is other.pixels
        if not (one.frames or other.frames):
            return bytes(_pixel_data(first)) == bytes(_pixel_data(second))
        if len(one.frames) != len(other.frames):
            return False
        a, b = _pixels(first, one), _pixels(second, other)
        return all(map(_placed_alike, one.frames, other.frames)) and all(
            np.array_equal(a[index], b[index]) for index in range(len(one.frames))
        )
    except DeclinedError:
        return False


def _placed_alike(one: Frame, other: Frame) -> bool:
    def numbers(frame: Frame) -> list[float]:
        plane = [number for _, values in frame.plane or () for number in values]
        return [frame.slope, frame.intercept, *plane]

    a, b = numbers(one), numbers(other)
    return len(a) == len(b) and np.allclose(a, b, rtol=0, atol=ROUNDING)


def _pixel_data(path: Path) -> memoryview:
    data: memoryview = walk(map_file(path), {PIXEL_DATA}).elements[PIXEL_DATA]
    return data


def _pixels(path: Path, header: InstanceHeader) -> Frames:
    assert header.pixels is not None
    return Frames(_pixel_data(path), header.transfer_syntax_uid, header.pixels, len(header.frames))
