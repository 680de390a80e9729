"""Every voxel ends where the scanner put it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.volume.choice import rank_series
from lobewise.volume.grid import Grid
from lobewise.volume.header import read_header
from lobewise.volume.model import Volume
from tests.support.dicom import block, encode, read_series, save, scout

BLOCK = block((40, 14, 18))
SERIES = {"SeriesInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.2.4"}


def slices(volume=BLOCK, first_number=1, **attributes):
    datasets = make_datasets(volume, **SERIES | attributes)
    for number, dataset in enumerate(datasets, first_number):
        dataset.InstanceNumber = number
    return datasets


def ramp(depths_mm, **attributes):
    """Slices at any depths, whose tissue gains 1 HU a millimetre."""
    datasets = []
    for number, depth in enumerate(depths_mm):
        hu = BLOCK.hu[:1].copy()
        hu[hu > -500] = round(depth)
        grid = Grid.from_spacing(hu.shape, (0.8, 0.9, 2), (0, 0, depth))
        datasets += slices(Volume(hu, grid), number + 1, **attributes)
    return datasets


def gap_free(datasets):
    (series,) = rank_series(read_header(encode(dataset)) for dataset in datasets)
    return series.gap_free


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    angles=st.tuples(*[st.sampled_from([0, 90, 180, 17.3])] * 3),
    mirrored=st.tuples(*[st.sampled_from([1, -1])] * 3),
    tilt_deg=st.sampled_from([0, -22, 30]),
    order=st.permutations(range(9)),
)
def test_any_orientation_tilt_and_file_order(tmp_path_factory, angles, mirrored, tilt_deg, order):
    small = block((9, 14, 18))
    affine = small.grid.affine.copy()
    affine[1, 2] = affine[2, 2] * np.tan(np.radians(tilt_deg))
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    affine[:3, :3] = turn @ affine[:3, :3] * mirrored
    grid = Grid(small.hu.shape, affine)
    # The stated tilt has the wrong sign, as it has for some vendors.
    datasets = slices(Volume(small.hu, grid), GantryDetectorTilt=-tilt_deg)
    for dataset in datasets:
        dataset.InstanceNumber = order[dataset.InstanceNumber - 1]
    volume = read_series(save([datasets[k] for k in order], tmp_path_factory.mktemp("series")))

    index_xyz = np.indices(small.hu.shape)[::-1].reshape(3, -1).T
    found = volume.grid.to_index(grid.to_patient(index_xyz))
    assert np.allclose(found, found.round(), atol=1e-4)
    assert np.array_equal(volume.hu[tuple(found.round().astype(int).T[::-1])], small.hu.ravel())
    assert volume.warnings == ()


def test_a_small_gap_is_bridged_and_mentioned(tmp_path):
    datasets = ramp([depth for depth in range(0, 80, 2) if depth not in (20, 50, 52)])
    volume = read_series(save(datasets, tmp_path))
    assert volume.hu[:, 5, 8].tolist() == list(range(0, 80, 2))
    assert np.allclose(volume.grid.spacing_xyz_mm, (0.8, 0.9, 2))
    assert "gaps of 6.0 mm" in volume.warnings[0]
    assert [s.z for s in volume.source.slices][8:12] == [8, 9, 11, 12]
    assert not gap_free(datasets)


@pytest.mark.parametrize(
    ("depths", "reason"),
    [
        ([*range(0, 60, 2), *range(76, 140, 2)], "gap of 16 mm"),
        ([depth for depth in range(0, 140, 2) if depth % 10 < 6], "gaps make up"),
        (range(0, 200, 20), "20 mm apart"),
        (range(0, 10, 2), "too few slices"),
    ],
)
def test_too_little_is_declined(tmp_path, depths, reason):
    with pytest.raises(DeclinedError, match=reason):
        read_series(save(ramp(depths), tmp_path))


def test_uneven_spacing_uses_true_positions(tmp_path):
    datasets = ramp(range(0, 60, 2)) + ramp(range(63, 100, 5), SliceThickness=5)
    volume = read_series(save(datasets, tmp_path))
    depths = volume.grid.to_patient([(0, 0, k) for k in range(len(volume.hu))])[:, 2]
    assert np.abs(volume.hu[:, 5, 8] - depths).max() <= 0.5
    assert depths[-1] == pytest.approx(98)
    assert "uneven" in volume.warnings[0]
    assert gap_free(datasets)


def test_rounded_positions_are_not_uneven(tmp_path):
    volume = read_series(save(ramp(np.round(np.arange(41) * 0.625, 1)), tmp_path))
    assert (len(volume.hu), volume.warnings) == (41, ())
    assert volume.grid.spacing_xyz_mm[2] == pytest.approx(0.625)


def test_thin_slices_far_apart_are_mentioned(tmp_path):
    volume = read_series(save(ramp(range(0, 100, 10), SliceThickness=1), tmp_path))
    assert "was not seen" in volume.warnings[0]


@pytest.mark.parametrize("reverse", [False, True])
def test_two_instances_at_one_position_are_resolved_once(tmp_path, reverse):
    datasets = slices() + slices(block((40, 14, 18), seed=1), first_number=100)[17:18]
    volume = read_series(save(datasets[:: -1 if reverse else 1], tmp_path))
    assert np.array_equal(volume.hu, BLOCK.hu)
    assert [s.sop_instance_uid for s in volume.source.slices] == [
        dataset.SOPInstanceUID for dataset in datasets[:40]
    ]
    assert "repeats of a position (1)" in volume.warnings[0]


@pytest.mark.parametrize(
    ("offset_mm", "acquisition"), [(0, 1), (0, 2), (25, 1), (-25, 2), (0.7, 2), (25.7, 2)]
)
def test_phases_are_split_and_never_mixed(tmp_path, offset_mm, acquisition):
    grid = Grid.from_spacing(BLOCK.hu.shape, (0.8, 0.9, 2.5), (-7, 3, -40 + offset_mm))
    later = slices(Volume(BLOCK.hu + 7, grid), 41, AcquisitionNumber=acquisition)
    volume = read_series(save(later + slices(), tmp_path))
    assert np.array_equal(volume.hu, BLOCK.hu)
    assert "other phases" in volume.warnings[0]


def test_phases_that_alternate_slice_by_slice_are_not_mixed(tmp_path):
    pairs = zip(slices(), slices(Volume(BLOCK.hu + 7, BLOCK.grid)), strict=True)
    datasets = [dataset for pair in pairs for dataset in pair]
    for number, dataset in enumerate(datasets):
        dataset.InstanceNumber = number + 1
    assert np.array_equal(read_series(save(datasets, tmp_path)).hu, BLOCK.hu)


def test_the_unenhanced_phase_wins_unless_it_is_short(tmp_path):
    enhanced = slices(Volume(BLOCK.hu + 7, BLOCK.grid), ContrastBolusAgent="Iohexol")
    plain = slices(first_number=41, AcquisitionNumber=2)
    assert not read_series(save(enhanced + plain, tmp_path / "whole")).source.contrast
    assert read_series(save(enhanced + plain[:20], tmp_path / "short")).source.contrast


@pytest.mark.parametrize("repeated", [False, True])
@pytest.mark.parametrize("number_of", [lambda k: k, lambda k: k // 8, lambda k: k % 3])
def test_acquisition_numbers_alone_split_nothing(tmp_path, number_of, repeated):
    datasets = slices() + slices(first_number=100)[39 : 39 + repeated]
    for k, dataset in enumerate(datasets):
        dataset.AcquisitionNumber = number_of(k)
    assert np.array_equal(read_series(save(datasets, tmp_path)).hu, BLOCK.hu)


def test_strays_inside_the_series_are_dropped_and_recorded(tmp_path):
    strays = [
        scout(**SERIES),
        slices(ImagePositionPatient=None)[0],
        slices(ImageOrientationPatient=[0, 1, 0, 0, 0, -1])[0],
    ]
    volume = read_series(save(strays + slices(), tmp_path))
    assert np.array_equal(volume.hu, BLOCK.hu)
    for cause in ("localizer", "without a valid position", "another size or orientation"):
        assert cause in " ".join(volume.warnings)


def test_slices_shifted_sideways_are_declined(tmp_path):
    datasets = slices()
    for dataset in datasets[20:]:
        dataset.ImagePositionPatient[0] += 9
    with pytest.raises(DeclinedError, match="shifted"):
        read_series(save(datasets, tmp_path))


def test_two_patients_are_never_merged(tmp_path):
    with pytest.raises(DeclinedError, match="different patient IDs"):
        read_series(save(slices()[:20] + slices(PatientID="other")[20:], tmp_path))
