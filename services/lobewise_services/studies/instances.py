"""The few tags that say where an instance belongs, and whether two files hold the same one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom import dcmread
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pynetdicom.dsutils import split_dataset

from lobewise.errors import DeclinedError
from lobewise.volume.elements import Buffer, walk
from lobewise.volume.header import read_header
from lobewise.volume.values import Values, tags_of
from lobewise_services.store.database import MEGABYTE

# Looser than PS3.5 9.1, which scanners break with leading zeros.
UID = re.compile(rb"[0-9][0-9.]{0,63}")
UID_KEYWORDS = ("SOPClassUID", "SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID")
SIZE_KEYWORDS = ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated")
STUDY_KEYWORDS = (
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyDescription",
    "StudyDate",
    "StudyTime",
    "RequestedProcedurePriority",
)
TAGS = tags_of(" ".join([*UID_KEYWORDS, *SIZE_KEYWORDS, *STUDY_KEYWORDS, "NumberOfFrames"]))
LAST_TAG = max(TAGS)
LARGEST_DECODED_TO_COMPARE = 8 * MEGABYTE


@dataclass(frozen=True)
class InstanceTags:
    sop_class_uid: str
    sop_instance_uid: str
    study_uid: str
    series_uid: str
    transfer_syntax: str
    patient: tuple[bytes, bytes]  # The ID and its issuer, undecoded.
    frames: int
    decoded_bytes: int
    values: Values

    def study_values(self) -> dict[str, str]:
        # PostgreSQL indexes no long text.
        return {keyword: self.values.text(keyword)[:256] for keyword in STUDY_KEYWORDS}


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
        patient=(values.raw("PatientID"), values.raw("IssuerOfPatientID")),
        frames=frames,
        decoded_bytes=rows * columns * samples * frames * bits // 8,
        values=values,
    )


def is_broken(path: Path) -> bool:
    try:
        read_header(path)
    except DeclinedError:
        return True
    return False


def same_content(first: Path, second: Path) -> bool:
    """Their file meta may differ, and so may their VR encoding."""
    try:
        (meta, offset), (other_meta, other_offset) = split_dataset(first), split_dataset(second)
        with first.open("rb") as one, second.open("rb") as other:
            one.seek(offset)
            other.seek(other_offset)
            while (chunk := one.read(MEGABYTE)) == other.read(MEGABYTE):
                if not chunk:
                    return True
        # pydicom inflates and allocates without bounds, so it reads only what is known to be small.
        syntaxes = (meta.TransferSyntaxUID, other_meta.TransferSyntaxUID)
        return (
            DeflatedExplicitVRLittleEndian not in syntaxes
            and max(first.stat().st_size, second.stat().st_size) <= LARGEST_DECODED_TO_COMPARE
            and not (is_broken(first) or is_broken(second))
            and public_values(first) == public_values(second)
        )
    except Exception:  # noqa: BLE001  pydicom has no one error for damage.
        return False


def public_values(path: Path) -> list[tuple[int, Any]]:
    # Implicit VR loses the type of private elements, and senders recompute group lengths.
    dataset = dcmread(path)
    dataset.remove_private_tags()
    return [
        (element.tag, element.value)
        for element in dataset.iterall()
        if element.VR != "SQ" and element.tag.element and element.tag.group != 0xFFFC
    ]
