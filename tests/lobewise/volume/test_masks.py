"""Masks as other tools write them."""

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.coding import Code

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.volume.masks import read_mask
from lobewise.volume.nifti import write_nifti
from lobewise.volume.resample import resample_mask
from tests.support.dicom import block, encode, mutations, scout

BLOCK = block((12, 13, 17))
LESIONS = np.random.default_rng(0).integers(0, 3, BLOCK.hu.shape, np.uint8)
LESIONS[[0, 2, 3, 5, 7, 8, 10, 11]] = 0
TISSUE = Code("85756007", "SCT", "Tissue")


def seg(labels=("GGO", "consolidation_2"), mask=LESIONS, kind="BINARY", **options):
    descriptions = [
        hd.seg.SegmentDescription(number, label, TISSUE, TISSUE, "MANUAL")
        for number, label in enumerate(labels, 1)
    ]
    images = make_datasets(BLOCK, FrameOfReferenceUID="1.2.3")
    equipment = ("maker", "model", "1", "1")
    return hd.seg.Segmentation(
        images, mask, kind, descriptions, "1.2.4", 1, "1.2.5", 1, *equipment, **options
    )


@pytest.fixture
def read(tmp_path):
    def on_block(data, frame_of_reference_uid="1.2.3"):
        (path := tmp_path / "mask.dcm").write_bytes(
            data if isinstance(data, bytes) else encode(data)
        )
        return resample_mask(*read_mask(path, frame_of_reference_uid)[:2], BLOCK.grid)

    return on_block


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uid.ExplicitVRLittleEndian),
        ("BINARY", uid.ImplicitVRLittleEndian),
        ("FRACTIONAL", uid.JPEGLSLossless),
        ("LABELMAP", uid.ExplicitVRLittleEndian),
        ("LABELMAP", uid.JPEGLSLossless),
    ],
)
def test_each_kind_of_seg_lands_on_the_same_voxels(read, kind, syntax):
    assert np.array_equal(read(seg(kind=kind, transfer_syntax_uid=syntax)), LESIONS)


def test_names_decide_the_class_and_lobes_are_ignored(read):
    mask = np.choose(LESIONS, [2, 3, 1]).astype(np.uint8)
    labels = ("Lung consolidation", "Left upper lobe", "Ground-glass opacity")
    assert np.array_equal(read(seg(labels, mask)), LESIONS)


def test_a_lesion_on_one_slice_stays_on_it(read):
    mask = (LESIONS == 1) * (np.arange(12) == 4)[:, None, None]
    assert np.array_equal(read(seg(["ground glass"], mask)), mask)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: seg(("GGO", "Segment_2")), "Segment 2 is not named"),
        (lambda: seg(("GGO", "lung lesion")), "Segment 2 is not named"),
        (lambda: seg(("Left lung", "Right lung")), "no ground glass or consolidation"),
        (lambda: encode(seg())[:-20], "truncated"),
        (scout, "neither NIfTI nor"),
        (lambda: b"not a mask", "neither NIfTI nor"),
    ],
)
def test_an_unclear_mask_is_declined(read, make, reason):
    with pytest.raises(DeclinedError, match=reason):
        read(make())


def test_a_seg_of_another_scan_is_declined(read):
    with pytest.raises(DeclinedError, match="another scan"):
        read(seg(), "1.2.999")


def test_a_seg_that_spans_a_huge_grid_is_declined(read):
    far = seg()
    far.PerFrameFunctionalGroupsSequence[0].PlanePositionSequence[0].ImagePositionPatient[2] = 1e6
    with pytest.raises(DeclinedError, match="limit"):
        read(far)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_nifti_of_any_type(tmp_path, dtype):
    write_nifti(path := tmp_path / "mask.nii.gz", LESIONS.astype(dtype), BLOCK.grid)
    mask, grid, *_ = read_mask(path)
    assert mask.dtype == np.uint8
    assert np.array_equal(resample_mask(mask, grid, BLOCK.grid), LESIONS)


@pytest.mark.parametrize("value", [3, 257, 0.5, np.nan])
def test_other_nifti_values_are_declined(tmp_path, value):
    write_nifti(path := tmp_path / "mask.nii", np.where(LESIONS, value, 0.0), BLOCK.grid)
    with pytest.raises(DeclinedError, match=f"the value {value}"):
        read_mask(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_fuzzed_segs_are_read_or_declined(read, kind):
    outcomes = set()
    for mutant in mutations(encode(seg(kind=kind)), 300):
        try:
            assert read(mutant, None).max() <= 2
            outcomes.add("read")
        except DeclinedError:
            outcomes.add("declined")
    assert outcomes == {"read", "declined"}


def test_a_missing_mask_is_named_as_the_cause(tmp_path):
    with pytest.raises(DeclinedError, match="lesion mask does not exist"):
        read_mask(tmp_path / "absent.nii.gz")


def test_a_seg_on_a_grid_past_the_callers_limit_is_declined(tmp_path):
    (path := tmp_path / "mask.dcm").write_bytes(encode(seg()))
    voxels = read_mask(path)[0].size
    assert read_mask(path, max_voxels=voxels)[0].any()
    with pytest.raises(DeclinedError, match="limit for this scan"):
        read_mask(path, max_voxels=voxels - 1)
