"""NIfTI in and out, checked against SimpleITK."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid
from lobewise.volume.nifti import read_nifti, write_nifti
from lobewise.volume.reading import read_volume
from tests.support.dicom import block, mutations

BLOCK = block()
CORNER = (17, 13, 23)
RAS = np.diag([-1, -1, 1, 1]) @ BLOCK.grid.affine


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("mirror", [1, -1])
def test_simpleitk_agrees_in_both_directions(tmp_path, name, mirror):
    affine = BLOCK.grid.affine.copy()
    affine[:3, :3] = Rotation.from_rotvec([0.3, 0.2, 3]).as_matrix() @ affine[:3, :3] * mirror
    grid = Grid(BLOCK.hu.shape, affine)
    write_nifti(tmp_path / name, BLOCK.hu, grid)
    image = sitk.ReadImage(tmp_path / name)
    assert np.array_equal(sitk.GetArrayViewFromImage(image), BLOCK.hu)
    assert np.allclose(
        image.TransformIndexToPhysicalPoint(CORNER), grid.to_patient(CORNER), atol=1e-3
    )
    sitk.WriteImage(sitk.Cast(image, sitk.sitkFloat64), tmp_path / name)
    volume = read_volume(tmp_path / name)
    assert np.array_equal(volume.hu, BLOCK.hu)
    assert np.allclose(volume.grid.affine, affine, atol=1e-4)
    assert volume.source is None


def test_a_tilted_grid_keeps_its_shear_and_still_opens_in_simpleitk(tmp_path):
    affine = BLOCK.grid.affine.copy()
    affine[1, 2] = 0.8
    write_nifti(path := tmp_path / "tilted.nii.gz", BLOCK.hu, Grid(BLOCK.hu.shape, affine))
    assert np.allclose(read_nifti(path)[1].affine, affine)
    assert sitk.ReadImage(path).GetSize() == (18, 14, 24)


def scaled():
    image = nibabel.Nifti1Image(((BLOCK.hu.T + 1024) * 2).astype(np.uint16), RAS)
    image.header.set_slope_inter(0.5, -1024)
    return image


def in_metres():
    image = nibabel.Nifti1Image(BLOCK.hu.T, np.diag([0.001, 0.001, 0.001, 1]) @ RAS)
    image.header.set_xyzt_units("meter")
    return image


@pytest.mark.parametrize(
    "make",
    [
        scaled,
        in_metres,
        lambda: nibabel.Nifti2Image(BLOCK.hu.T, RAS),
        lambda: nibabel.Nifti1Image(BLOCK.hu.T[..., None], RAS),
        lambda: nibabel.Nifti1Image(BLOCK.hu.T + np.float32(0.3), RAS),
        lambda: nibabel.Nifti1Image(BLOCK.hu.T, RAS, nibabel.Nifti1Header(endianness=">")),
    ],
)
def test_other_spellings_of_one_scan(tmp_path, make):
    make().to_filename(tmp_path / "scan.nii.gz")
    volume = read_volume((tmp_path / "scan.nii.gz").rename(tmp_path / "SCAN.NII"))
    assert np.array_equal(volume.hu, BLOCK.hu)
    assert np.allclose(volume.grid.affine, BLOCK.grid.affine, atol=1e-4)


def test_padding_and_undefined_values_become_air(tmp_path):
    hu = BLOCK.hu.astype(np.float32)
    hu[:, 0], hu[:, 1] = np.nan, -3024
    write_nifti(tmp_path / "scan.nii", hu, BLOCK.grid)
    assert (read_volume(tmp_path / "scan.nii").hu[:, :2] == -1024).all()


@pytest.mark.parametrize(
    ("values", "affine", "reason"),
    [
        (BLOCK.hu.T, None, "left and right are unknown"),
        (np.stack([BLOCK.hu.T] * 2, axis=-1), RAS, "not one 3D image"),
        (BLOCK.hu.T[:, :, :1], RAS, "too few slices"),
        (BLOCK.hu.T / 1000, RAS, "not in Hounsfield units"),
        (BLOCK.hu.T, RAS * [100, 100, 100, 1], "voxel size"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_ct_says_why(tmp_path, values, affine, reason):
    nibabel.Nifti1Image(values, affine).to_filename(tmp_path / "scan.nii")
    with pytest.raises(DeclinedError, match=reason):
        read_volume(tmp_path / "scan.nii")


@pytest.mark.parametrize("name", ["scan.nii", "scan.nii.gz"])
@pytest.mark.parametrize("lost", [1, 3000])
def test_a_truncated_file_is_declined(tmp_path, name, lost):
    write_nifti(path := tmp_path / name, BLOCK.hu, BLOCK.grid)
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(DeclinedError, match="truncated"):
        read_volume(path)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_fuzzed_headers_are_read_or_declined(tmp_path):
    write_nifti(path := tmp_path / "scan.nii", BLOCK.hu, BLOCK.grid)
    data, outcomes = path.read_bytes(), set()
    for header in mutations(data[:352], 600):
        path.write_bytes(header + data[352:])
        try:
            assert read_volume(path).grid.voxel_ml > 0
            outcomes.add("read")
        except DeclinedError:
            outcomes.add("declined")
    assert outcomes == {"read", "declined"}
