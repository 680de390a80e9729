"""One scan in every form that users hold it in."""

import shutil
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.uid import generate_uid

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.volume.images import to_itk
from lobewise.volume.nifti import write_nifti
from lobewise.volume.reading import read_volume
from tests.support import dicom

BLOCK = dicom.block()


def assert_is_the_block(volume):
    np.testing.assert_array_equal(volume.hu, BLOCK.hu)
    np.testing.assert_allclose(volume.grid.affine, BLOCK.grid.affine, atol=1e-4)


def image(dtype=np.int16):
    return to_itk(BLOCK.hu.astype(dtype), BLOCK.grid)


@pytest.mark.parametrize("name", ["ct.nrrd", "ct.nhdr", "ct.mha", "ct.mhd"])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_nrrd_and_metaimage(tmp_path, name, dtype):
    sitk.WriteImage(image(dtype), tmp_path / name, useCompression=True)
    assert_is_the_block(read_volume(tmp_path / name))


def test_images_in_memory_are_read_and_left_as_they_were(tmp_path):
    padded = image()
    padded[0, 0, 0] = -3024
    assert read_volume(padded).hu[0, 0, 0] == -1024
    assert padded[0, 0, 0] == -3024
    assert_is_the_block(read_volume(image()))
    write_nifti(tmp_path / "ct.nii.gz", BLOCK.hu, BLOCK.grid)
    assert_is_the_block(read_volume(nibabel.load(tmp_path / "ct.nii.gz")))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (lambda: BLOCK.hu, "This is a ndarray"),
        (lambda: image()[:, :, 3], "must be 3D"),
        (lambda: sitk.Compose(image(), image()), "one real number"),
        (lambda: image() + 1024, "not in Hounsfield"),
        (lambda: image()[:, :, :4], "too few slices"),
    ],
)
def test_what_is_no_ct_volume_is_declined(source, cause):
    with pytest.raises(DeclinedError, match=cause):
        read_volume(source())


def test_an_nrrd_without_an_orientation_is_declined(tmp_path):
    header = "NRRD0004\ntype: short\ndimension: 3\nsizes: 18 14 24\nspacings: 1 1 2\n"
    content = f"{header}endian: little\nencoding: raw\n\n".encode() + BLOCK.hu.tobytes()
    (tmp_path / "ct.nrrd").write_bytes(content)
    with pytest.raises(DeclinedError, match="left and right are unknown"):
        read_volume(tmp_path / "ct.nrrd")


@pytest.fixture
def archive(tmp_path):
    (folder := tmp_path / "study" / "DICOM").mkdir(parents=True)
    dicom.save(make_datasets(BLOCK), folder)
    shutil.make_archive(tmp_path / "ct", "zip", tmp_path / "study")
    return tmp_path / "ct.zip"


def test_a_zip_is_read_and_leaves_nothing_behind(archive, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("../../outside.txt", "a remark")
    assert_is_the_block(read_volume(archive))
    assert {path.name for path in tmp_path.iterdir()} == {"study", "ct.zip", "scratch"}
    assert not list(scratch.iterdir())


def test_a_zip_that_is_damaged_or_past_a_limit_is_declined(archive, monkeypatch):
    whole = archive.read_bytes()
    for damaged in (whole[:-30], whole[:300] + bytes(40) + whole[340:]):
        archive.write_bytes(damaged)
        with pytest.raises(DeclinedError, match="truncated or corrupt"):
            read_volume(archive)
    archive.write_bytes(whole)
    for limit, cause in (("MAX_ZIP_BYTES", "unpacks to"), ("MAX_ZIP_FILES", "more files")):
        monkeypatch.setattr(f"lobewise.volume.archive.{limit}", 20)
        with pytest.raises(DeclinedError, match=cause):
            read_volume(archive)


def test_slices_with_a_series_each_are_joined_but_two_reconstructions_are_not(tmp_path):
    shared = {"StudyInstanceUID": "2.25.1"}
    thick = dicom.block((12, 14, 18), (0.8, 0.9, 5), seed=1)
    datasets = [*make_datasets(BLOCK, **shared), *make_datasets(thick, **shared)]
    for dataset in datasets:
        dataset.SeriesInstanceUID = generate_uid()
    dicom.save(datasets, tmp_path)
    volume = read_volume(tmp_path)
    assert_is_the_block(volume)
    assert volume.warnings == (
        "Each slice had a series UID of its own. They were read as one series.",
    )
