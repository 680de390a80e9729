"""The masks drawn on the CT, as a series of colour images that any viewer shows."""

from collections.abc import Iterator
from math import ceil
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, SecondaryCaptureImageStorage

from lobewise.errors import DeclinedError
from lobewise.forms.evidence import Evidence
from lobewise.forms.instance import (
    common_arguments,
    decimals,
    derive_uid,
    encode,
    finish,
    item,
    with_usable_uids,
)
from lobewise.forms.pictures import LEVEL_HU, WINDOW_HU, ZOOM, outlined
from lobewise.report.model import Report
from lobewise.report.segments import Segment, segments
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.source import SourceSeries

LEAST_STEP_MM, MOST_IMAGES = 3.0, 150
_MARGIN_MM, _LEAST_WIDTH_MM = 20, 300
_FONT = Path(__file__).with_name("fonts") / "NotoSans-Regular.ttf"
_LINE = 20  # pixels
_BAND = 3 * _LINE + 8  # Below the picture, where viewers write least.
_GREY = (215, 215, 215)


def render_overlay(
    report: Report, evidence: Evidence, grid: Grid, hu: NDArray[Any], *masks: Mask
) -> Iterator[bytes]:
    """Axial DICOM files from the head down, for the version that drew these masks.

    `masks` are the lobes, the lesions and the pleura, on the analysis' upright grid.
    """
    if evidence.source is None:
        raise DeclinedError("An overlay series needs DICOM images as its source.")
    source = with_usable_uids(evidence.source)
    levels, rows, columns = _extent(grid, source, masks)
    shown = segments(with_pleura=report.pleura is not None)
    spacing_mm = grid.spacing_xyz_mm[:2] / ZOOM
    for number, z in enumerate(levels, 1):
        rgb = outlined(*(array[z, rows, columns] for array in (hu, *masks)))
        picture = _captioned(rgb, shown, report)
        # Enlarging keeps the outer edge, so the first pixel's centre moves towards it.
        inset = (1 / ZOOM - 1) / 2
        corner_mm = grid.to_patient((columns.start + inset, rows.start + inset, z))
        image = _image(report, source, number, picture)
        image.ImagePositionPatient = decimals(corner_mm.round(4))
        image.PixelSpacing = decimals(spacing_mm[::-1])
        image.SliceThickness = decimals([max(source.slice_thickness_mm, grid.spacing_xyz_mm[2])])
        yield encode(finish(image, source))


def _extent(
    grid: Grid, source: SourceSeries, masks: tuple[Mask, ...]
) -> tuple[list[int], slice, slice]:
    """The levels to show, and the box around the lungs and the fluid."""
    lobes, _, pleura = masks
    margin = round(_MARGIN_MM / grid.spacing_xyz_mm[0])
    inside = (lobes > 0) | (pleura > 0)
    depth, (_, rows, columns) = bounding_box(inside)[0], bounding_box(inside, margin)
    short = max(0, round(_LEAST_WIDTH_MM / grid.spacing_xyz_mm[0]) - columns.stop + columns.start)
    columns = slice(max(0, columns.start - short // 2), columns.stop + short // 2)
    step_mm = max(LEAST_STEP_MM, source.slice_thickness_mm)
    step = max(
        round(step_mm / grid.spacing_xyz_mm[2]), ceil((depth.stop - depth.start) / MOST_IMAGES)
    )
    return list(range(depth.stop - 1, depth.start - 1, -step)), rows, columns


def _captioned(rgb: NDArray[np.uint8], shown: tuple[Segment, ...], report: Report) -> Image.Image:
    """The picture with its sides marked, over a legend. It grows only rightwards and downwards."""
    height, width = rgb.shape[:2]
    picture = Image.new("RGB", (max(width, _LEAST_WIDTH_MM * ZOOM), height + _BAND))
    picture.paste(Image.fromarray(rgb))
    draw, font = ImageDraw.Draw(picture), ImageFont.truetype(_FONT, 14)
    for letter, x in (("R", 10), ("L", width - 10)):
        draw.text((x, height // 2), letter, "white", font, "mm", stroke_width=2, stroke_fill=0)
    for place, segment in enumerate(shown):
        x, y = 8 + place % 4 * 148, height + 14 + place // 4 * _LINE
        draw.rectangle((x, y - 5, x + 10, y + 5), segment.rgb)
        draw.text((x + 16, y), segment.label, _GREY, font, "lm")
    drawn = "Masks corrected by a reader" if report.provenance.mask_corrected else "Automatic"
    words = f"Lobewise masks v{report.version}. {drawn}. {report.notice}"
    draw.text((8, height + 14 + 2 * _LINE), words, _GREY, font.font_variant(size=13), "lm")
    return picture


def _image(report: Report, source: SourceSeries, number: int, picture: Image.Image) -> Dataset:
    arguments = common_arguments("OVERLAY", report, source)
    arguments["sop_instance_uid"] = derive_uid(arguments["sop_instance_uid"], number)
    arguments["instance_number"] = number
    image = hd.SOPClass(
        study_instance_uid=source.identity.study_instance_uid,
        sop_class_uid=SecondaryCaptureImageStorage,
        modality="OT",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **arguments,
    )
    image.update(
        item(
            ImageType=["DERIVED", "SECONDARY"],
            ConversionType="WSD",
            DerivationDescription=f"Masks on the lung window ({WINDOW_HU}/{LEVEL_HU})",
            BurnedInAnnotation="NO",  # Nothing in the pixels names the patient.
            LossyImageCompression="01" if source.lossy else "00",
            BodyPartExamined="CHEST",
            FrameOfReferenceUID=source.frame_of_reference_uid,
            PositionReferenceIndicator=None,
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            PatientOrientation=["L", "P"],
            Rows=picture.height,
            Columns=picture.width,
            SamplesPerPixel=3,
            PhotometricInterpretation="RGB",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
        )
    )
    image.add_new("PixelData", "OB", picture.tobytes())
    return image
