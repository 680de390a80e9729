"""The masks as a BINARY DICOM segmentation on the source images' own planes."""

import struct
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.uid import CTImageStorage

from lobewise.forms import codes
from lobewise.forms.evidence import SegReference
from lobewise.forms.instance import (
    common_arguments,
    decimals,
    derive_uid,
    finish,
    item,
    reference,
    source_instances,
    stand_in,
    with_usable_uids,
)
from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.report.model import Report
from lobewise.report.segments import Segment, segments
from lobewise.volume.grid import Mask
from lobewise.volume.header import PRODUCT_NAME
from lobewise.volume.source import SourceSeries, SourceSlice

Frame = tuple[Segment, int]  # and the index of its source slice


def write_seg(
    path: Path,
    report: Report,
    source: SourceSeries,
    lobes: Mask,
    lesions: Mask,
    pleura: Mask | None = None,
) -> SegReference:
    """Write masks that lie on the volume's grid. Segments keep their numbers even when empty.

    highdicom builds the object around one slice. The frames are then added already encoded,
    because it would hold a byte a voxel for every segment, and take seconds over them.
    """
    source = with_usable_uids(source)
    by_kind: dict[type, Mask] = {Lobe: lobes, Lesion: lesions}
    if pleura is not None:
        by_kind[Pleura] = pleura
    masks = {segment: by_kind[type(segment.part)] for segment in segments(pleura is not None)}
    frames, pixel_data = _pack_frames(source, masks)
    seg = finish(_one_slice_seg(report, source, masks), source)
    seg.NumberOfFrames = len(frames)
    seg.SegmentsOverlap = "YES"
    seg.add_new("PixelData", "OB", pixel_data)
    seg.pop("SourceImageSequence", None)
    seg.pop("DimensionOrganizationType", None)
    seg.SharedFunctionalGroupsSequence = [_shared_groups(source)]
    _set_encoded(seg, "PerFrameFunctionalGroupsSequence", _frame_groups(source, frames))
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = [
        reference(*instance) for instance in source_instances(source)
    ]
    seg.save_as(path, enforce_file_format=True)
    return SegReference(
        series_instance_uid=seg.SeriesInstanceUID,
        sop_instance_uid=seg.SOPInstanceUID,
        filled=tuple(
            segment.number
            for segment, labels in masks.items()
            if any((labels[s.z] == int(segment.part)).any() for s in source.slices)
        ),
    )


def tracking_uid(source: SourceSeries, name: str) -> str:
    """One UID for one thing in one study, across the SEG, the SR and their versions."""
    return derive_uid("tracking", source.identity.study_instance_uid, name)


def _pack_frames(source: SourceSeries, masks: dict[Segment, Mask]) -> tuple[list[Frame], BytesIO]:
    """The frames that hold something, and their bits. A segment with none gets one empty frame."""
    frames, packed, carry = [], BytesIO(), np.zeros(0, bool)
    for segment, labels in masks.items():
        value, found = int(segment.part), False
        for k, s in enumerate(source.slices):
            inside = (labels[s.z] == value).ravel()
            if inside.any() or (not found and s is source.slices[-1]):
                found = True
                frames.append((segment, k))
                # PS3.5 8.1.1: a frame starts at the very next bit, not at the next byte.
                bits = np.concatenate([carry, inside]) if carry.size else inside
                whole = bits.size - bits.size % 8
                packed.write(np.packbits(bits[:whole], bitorder="little").data)
                carry = bits[whole:]
    packed.write(np.packbits(carry, bitorder="little").data)
    packed.write(bytes(packed.tell() % 2))
    packed.seek(0)
    return frames, packed


def _one_slice_seg(report: Report, source: SourceSeries, held: Iterable[Segment]) -> Dataset:
    first = source.slices[0]
    image = stand_in(source, CTImageStorage, first.sop_instance_uid, source.series_instance_uid)
    image.update(
        item(
            Modality="CT",
            Rows=source.rows,
            Columns=source.columns,
            FrameOfReferenceUID=source.frame_of_reference_uid,
            PositionReferenceIndicator=None,
            ImagePositionPatient=[0, 0, 0],
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PixelSpacing=[1, 1],
            SliceThickness=1,
            LossyImageCompression="01" if source.lossy else "00",
        )
    )
    return hd.seg.Segmentation(
        source_images=[image],
        pixel_array=np.zeros((1, source.rows, source.columns), np.uint8),
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_describe(segment, report, source) for segment in held],
        omit_empty_frames=False,
        device_serial_number="0",
        content_label="LOBEWISE",
        content_description=report.notice[:64],
        **common_arguments("SEG", report, source),
    )


def _describe(segment: Segment, report: Report, source: SourceSeries) -> hd.seg.SegmentDescription:
    category, kind, laterality = codes.segment_codes(segment)
    made = report.provenance
    corrected = made.lobes_corrected if isinstance(segment.part, Lobe) else made.mask_corrected
    description = hd.seg.SegmentDescription(
        segment_number=segment.number,
        segment_label=segment.label,
        segmented_property_category=category,
        segmented_property_type=kind,
        algorithm_type="SEMIAUTOMATIC" if corrected else "AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=f"{PRODUCT_NAME} Dense V-Net",
            family=codes.ARTIFICIAL_INTELLIGENCE,
            version=report.provenance.software_version,
        ),
        tracking_id=segment.label,
        tracking_uid=tracking_uid(source, segment.label),
        anatomic_regions=[codes.PLEURA if isinstance(segment.part, Pleura) else codes.LUNG],
        display_color=hd.color.CIELabColor.from_rgb(*segment.rgb),
    )
    if laterality:
        kind_item = description.SegmentedPropertyTypeCodeSequence[0]
        kind_item.SegmentedPropertyTypeModifierCodeSequence = _coded(laterality)
    return description


def _shared_groups(source: SourceSeries) -> Dataset:
    normal = np.cross(source.orientation[:3], source.orientation[3:])
    depth_mm = np.subtract(source.slices[-1].position_mm, source.slices[0].position_mm) @ normal
    measures = item(
        PixelSpacing=decimals(source.pixel_spacing_mm),
        SliceThickness=decimals([source.slice_thickness_mm]),
        SpacingBetweenSlices=decimals([round(depth_mm / source.slices[-1].z, 6)]),
    )
    return item(
        PixelMeasuresSequence=[measures],
        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(source.orientation))],
    )


def _frame_groups(source: SourceSeries, frames: list[Frame]) -> bytes:
    """The per-frame functional groups. What frames share is encoded once."""
    used = sorted({k for _, k in frames})
    place = {k: index for index, k in enumerate(used, 1)}
    purpose = _encoded(item(PurposeOfReferenceCodeSequence=_coded(codes.SOURCE_IMAGE)))
    derivation = _encoded(item(DerivationCodeSequence=_coded(codes.SEGMENTATION)))
    derived, positioned = {}, {}
    for k in used:
        image = _sequence("SourceImageSequence", _source_image(source.slices[k], purpose))
        derived[k] = _sequence("DerivationImageSequence", image + derivation)
        position = item(ImagePositionPatient=decimals(source.slices[k].position_mm))
        positioned[k] = _sequence("PlanePositionSequence", _encoded(position))
    identified = {
        segment: _encoded(
            item(SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment.number)])
        )
        for segment in {segment for segment, _ in frames}
    }
    groups = []
    for segment, k in frames:
        index = _encoded(item(DimensionIndexValues=[segment.number, place[k]]))
        content = _sequence("FrameContentSequence", index)
        groups.append(_item(derived[k] + content + positioned[k] + identified[segment]))
    return b"".join(groups)


def _source_image(s: SourceSlice, purpose: bytes) -> bytes:
    image = reference(s.sop_class_uid, s.sop_instance_uid)
    image.SpatialLocationsPreserved = "YES"
    if s.frame_number:
        image.ReferencedFrameNumber = s.frame_number
    return _encoded(image) + purpose


def _coded(code: Code) -> list[Dataset]:
    return [hd.sr.CodedConcept.from_code(code)]


def _encoded(dataset: Dataset) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_dataset(buffer, dataset)
    return buffer.getvalue()


def _item(content: bytes) -> bytes:
    return struct.pack("<HHL", 0xFFFE, 0xE000, len(content)) + content


def _sequence(keyword: str, content: bytes) -> bytes:
    """A sequence of one item."""
    tag, value = Tag(keyword), _item(content)
    return struct.pack("<HH2s2xL", tag.group, tag.element, b"SQ", len(value)) + value


def _set_encoded(dataset: Dataset, keyword: str, items: bytes) -> None:
    tag = Tag(keyword)
    dataset[tag] = RawDataElement(tag, "SQ", len(items), items, 0, False, True)
    # pydicom passes raw elements through only if it believes the encoding to be unchanged.
    dataset.set_original_encoding(False, True, ["UTF8"])
