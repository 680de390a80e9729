"""Other readers find our masks on the source's own voxels."""

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from lobewise.phantom.series import make_datasets
from lobewise.report.segments import segments
from lobewise.volume.grid import Grid
from lobewise.volume.masks import read_mask
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_mask
from tests.support.dicom import block, enhanced

SEGMENTS = segments(with_pleura=False)
BLOCK = block((12, 13, 17))  # A frame is no whole number of bytes.


def turned(matrix):
    affine = BLOCK.grid.affine.copy()
    affine[:3, :3] = matrix @ affine[:3, :3]
    return make_datasets(Volume(BLOCK.hu, Grid(BLOCK.hu.shape, affine)))


def uneven():
    datasets = make_datasets(BLOCK)
    for dataset in datasets[8:]:
        dataset.ImagePositionPatient[2] += 1.0
    return datasets


LAYOUTS = {
    "upright": lambda: make_datasets(BLOCK),
    "prone, feet first": lambda: turned(np.diag([1, -1, -1])),
    "mirrored": lambda: turned(np.diag([-1, 1, 1])),
    "tilted": lambda: turned(np.array([[1, 0, 0], [0, 0.96, 0], [0, -0.28, 1]])),
    "a slice missing": lambda: make_datasets(BLOCK)[:6] + make_datasets(BLOCK)[7:],
    "uneven": uneven,
    "multi-frame": lambda: [enhanced(make_datasets(BLOCK)[::-1])],
}


def one_hot(case):
    masks = [case.lobes == n for n in range(1, 6)] + [case.lesions == n for n in (1, 2)]
    return np.stack(masks, axis=-1)[[s.z for s in case.volume.source.slices]]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_highdicom_finds_each_mask_on_its_source_image(make_case, dciodvfy, layout):
    datasets = LAYOUTS[layout]()
    case = make_case(datasets)
    slices, seg = case.volume.source.slices, hd.seg.segread(case.seg)
    if layout == "multi-frame":
        numbers = [s.frame_number for s in slices]
        found = seg.get_pixels_by_source_frame(
            slices[0].sop_instance_uid, numbers, assert_missing_frames_are_empty=True
        )
    else:
        uids = [s.sop_instance_uid for s in slices]
        found = seg.get_pixels_by_source_instance(uids, assert_missing_frames_are_empty=True)
        images = {dataset.SOPInstanceUID: dataset for dataset in datasets}
        shared = seg.SharedFunctionalGroupsSequence[0]
        for frame in seg.PerFrameFunctionalGroupsSequence:
            source = frame.DerivationImageSequence[0].SourceImageSequence[0]
            image = images[source.ReferencedSOPInstanceUID]
            assert frame.PlanePositionSequence[0].ImagePositionPatient == image.ImagePositionPatient
            orientation = shared.PlaneOrientationSequence[0].ImageOrientationPatient
            assert orientation == image.ImageOrientationPatient
            assert shared.PixelMeasuresSequence[0].PixelSpacing == image.PixelSpacing
    assert np.array_equal(found, one_hot(case))
    assert seg.SegmentationType == "BINARY"
    assert seg.FrameOfReferenceUID == datasets[0].FrameOfReferenceUID
    assert dciodvfy(case.seg.read_bytes(), "Segmentation") == []


def test_gdcm_unpacks_the_same_bits(make_case):
    case = make_case(make_datasets(block((12, 16, 24))))
    expected = one_hot(case).transpose(3, 0, 1, 2).reshape(-1, 16, 24)
    found = sitk.GetArrayFromImage(sitk.ReadImage(case.seg))
    assert np.array_equal(found > 0, expected[expected.any(axis=(1, 2))])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_our_seg_comes_back_as_the_same_lesion_mask(make_case, layout):
    case = make_case(LAYOUTS[layout]())
    mask, grid, *_ = read_mask(case.seg, case.volume.source.frame_of_reference_uid)
    scanned = [s.z for s in case.volume.source.slices]
    found = resample_mask(mask, grid, case.volume.grid)
    assert np.array_equal(found[scanned], case.lesions[scanned])


def test_segments_have_fixed_numbers_colours_and_sides_even_when_empty(make_case, dciodvfy):
    case = make_case(burden=0)
    seg = hd.seg.segread(case.seg)
    assert [(s.SegmentNumber, s.SegmentLabel) for s in seg.SegmentSequence] == [
        (segment.number, segment.label) for segment in SEGMENTS
    ]
    colours = [
        hd.color.CIELabColor.from_dicom_value(s.RecommendedDisplayCIELabValue)
        for s in seg.SegmentSequence
    ]
    assert np.allclose([c.to_rgb(clip=True) for c in colours], [s.rgb for s in SEGMENTS], atol=1)
    kinds = [s.SegmentedPropertyTypeCodeSequence[0] for s in seg.SegmentSequence]
    sides = [
        kinds[i].SegmentedPropertyTypeModifierCodeSequence[0].CodeMeaning for i in (0, 1, 2, 4)
    ]
    assert sides == ["Left", "Left", "Right", "Right"]
    frames = pydicom.dcmread(case.seg).PerFrameFunctionalGroupsSequence
    numbers = {frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber for frame in frames}
    assert numbers == set(range(1, 8))
    assert not read_mask(case.seg)[0].any()
    assert dciodvfy(case.seg.read_bytes(), "Segmentation") == []
