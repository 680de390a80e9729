"""The same scan gives the same HU, however it is stored."""

import subprocess
import sys
import tracemalloc

import imagecodecs
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.encaps import encapsulate

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets, write_series
from lobewise.volume.header import DECODABLE_TRANSFER_SYNTAXES, PatientStudy
from lobewise.volume.reading import read_volume
from lobewise.volume.source import SourceSeries
from tests.support.dicom import block, enhanced, read_series, save, transcode
from tests.support.environment import DATA, needs_data, program

BLOCK = block()
OWN_ENCODERS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
]
DCMTK_ENCODERS = {
    uid.ExplicitVRBigEndian: ["dcmconv", "+tb"],
    uid.DeflatedExplicitVRLittleEndian: ["dcmconv", "+td", "-e"],
    uid.JPEGLossless: ["dcmcjpeg", "+el", "+sv", "6"],
    uid.JPEGLosslessSV1: ["dcmcjpeg", "+e1", "+fs", "1"],
    uid.JPEGLSLossless: ["dcmcjpls"],
    uid.RLELossless: ["dcmcrle"],
}
# Each with its encoder, and the error allowed in HU.
OTHER_ENCODERS = {
    uid.JPEGExtended12Bit: (lambda a: imagecodecs.jpeg8_encode(a, 100, bitspersample=12), 3),
    uid.JPEGLSNearLossless: (lambda a: imagecodecs.jpegls_encode(a, level=2), 2),
    uid.JPEG2000: (lambda a: imagecodecs.jpeg2k_encode(a, codecformat="jp2"), 0),
    uid.HTJ2KLossless: (lambda a: imagecodecs.htj2k_encode(a, reversible=True), 0),
    uid.HTJ2KLosslessRPCL: (lambda a: imagecodecs.htj2k_encode(a, reversible=True), 0),
    uid.HTJ2K: (lambda a: imagecodecs.htj2k_encode(a, reversible=True), 0),
}


def with_stored(stored, **attributes):
    """The block's headers over other stored values."""
    datasets = make_datasets(BLOCK, **attributes)
    for dataset, plane in zip(datasets, stored, strict=True):
        dataset.PixelData = plane.astype(np.int64).astype("<u2").tobytes()
    return datasets


def test_every_negotiated_syntax_is_tested():
    assert {*OWN_ENCODERS, *DCMTK_ENCODERS, *OTHER_ENCODERS} == set(DECODABLE_TRANSFER_SYNTAXES)


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize("syntax", OWN_ENCODERS, ids=lambda syntax: syntax.keyword)
def test_each_lossless_syntax_gives_the_same_voxels(tmp_path, syntax, multi_frame):
    datasets = with_stored(BLOCK.hu, RescaleIntercept=0)  # negative stored values
    save(
        [transcode(d, syntax) for d in ([enhanced(datasets)] if multi_frame else datasets)],
        tmp_path,
    )
    volume = read_volume(tmp_path)
    assert np.array_equal(volume.hu, np.maximum(BLOCK.hu, -1024))
    assert np.allclose(volume.grid.affine, BLOCK.grid.affine)
    assert volume.hu.dtype == np.int16
    assert volume.warnings == ()


@pytest.mark.parametrize("syntax", DCMTK_ENCODERS, ids=lambda syntax: syntax.keyword)
def test_what_dcmtk_encodes_gives_the_same_voxels(tmp_path, syntax):
    volume = block((8, 61, 47))
    name, *options = DCMTK_ENCODERS[syntax]
    for path in write_series(volume, tmp_path):
        subprocess.run([program(name), *options, path, path], check=True)
    assert np.array_equal(read_volume(tmp_path).hu, volume.hu)


@pytest.mark.parametrize("syntax", OTHER_ENCODERS, ids=lambda syntax: syntax.keyword)
def test_the_remaining_syntaxes_decode(tmp_path, syntax):
    encoder, error_hu = OTHER_ENCODERS[syntax]
    lossy = "01" if error_hu else "00"
    datasets = make_datasets(BLOCK, PixelRepresentation=0, LossyImageCompression=lossy)
    for dataset in datasets:
        dataset.add_new("PixelData", "OB", encapsulate([encoder(dataset.pixel_array)]))
        dataset.file_meta.TransferSyntaxUID = syntax
    volume = read_series(save(datasets, tmp_path))
    assert np.abs(volume.hu - BLOCK.hu).max() <= error_hu
    assert any("lossy" in warning for warning in volume.warnings) == bool(error_hu)


@pytest.mark.parametrize("multi_frame", [False, True])
@pytest.mark.parametrize("signed", [0, 1])
def test_rescale_may_differ_by_slice(tmp_path, signed, multi_frame):
    slopes = np.resize([1, 0.5, 0.25], 24)[:, None, None]
    intercepts = np.resize([0, -500] if signed else [-1024, -8192], 24)[:, None, None]
    datasets = with_stored((BLOCK.hu - intercepts) / slopes, PixelRepresentation=signed)
    for dataset, slope, intercept in zip(datasets, slopes.flat, intercepts.flat, strict=True):
        dataset.RescaleSlope, dataset.RescaleIntercept = float(slope), int(intercept)
    files = save([enhanced(datasets)] if multi_frame else datasets, tmp_path)
    assert np.array_equal(read_series(files).hu, BLOCK.hu)


def test_unused_high_bits_are_ignored(tmp_path):
    stored = BLOCK.hu.astype(int) & 0x0FFF | 0x5000
    save(with_stored(stored, BitsStored=12, HighBit=11, RescaleIntercept=0), tmp_path)
    assert np.array_equal(read_volume(tmp_path).hu, BLOCK.hu)


@pytest.mark.parametrize(
    ("stored_padding", "signed", "declared"),
    [(-2000, 1, True), (-2000, 1, False), (-976, 1, False), (63536, 0, False), (1064, 1, True)],
)
def test_padding_becomes_air(tmp_path, stored_padding, signed, declared):
    stored, expected = BLOCK.hu + 1024, BLOCK.hu.copy()
    assert (stored == 1064).any(), "one case must share its padding value with tissue"
    stored = stored.astype(int)
    stored[:, :, [0, 1, -1]], expected[:, :, [0, 1, -1]] = stored_padding, -1024
    datasets = with_stored(stored, PixelRepresentation=signed)
    for dataset in datasets if declared else ():
        dataset.add_new("PixelPaddingValue", "SS", stored_padding)
    assert np.array_equal(read_series(save(datasets, tmp_path)).hu, expected)


@pytest.mark.parametrize(
    ("stored", "attributes"),
    [
        (BLOCK.hu + 1024, {"RescaleIntercept": None, "RescaleSlope": None}),
        (BLOCK.hu, {}),
        ((BLOCK.hu + 1024) // 5, {"RescaleIntercept": 0}),
        (BLOCK.hu * 10, {"RescaleIntercept": 0}),
        (BLOCK.hu + 1024, {"RescaleType": "MGML"}),
    ],
    ids=["no intercept", "intercept twice", "a picture", "ten times", "iodine map"],
)
def test_other_units_are_declined(tmp_path, stored, attributes):
    save(with_stored(stored, **attributes), tmp_path)
    with pytest.raises(DeclinedError, match=r"not (in )?Hounsfield units"):
        read_volume(tmp_path)


def test_an_unspecified_rescale_type_is_judged_by_the_pixels(tmp_path):
    assert np.array_equal(read_series(write_series(BLOCK, tmp_path, RescaleType="US")).hu, BLOCK.hu)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("value", ["", None, "../../x", "1.02.a"])
def test_files_with_bad_uids_are_read(tmp_path, value):
    keywords = ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
    save(make_datasets(BLOCK, **dict.fromkeys(keywords, value)), tmp_path)
    assert np.array_equal(read_volume(tmp_path).hu, BLOCK.hu)


def test_an_export_may_have_subfolders_other_files_and_no_preambles(tmp_path):
    for number, dataset in enumerate(make_datasets(BLOCK)):
        (folder := tmp_path / "DICOM" / f"ST{number % 2}").mkdir(parents=True, exist_ok=True)
        del dataset.file_meta
        dataset.save_as(folder / f"IM{number}", implicit_vr=bool(number % 2), little_endian=True)
    (tmp_path / "README.TXT").write_text("Insert the disc. " * 20)
    (tmp_path / ".DS_Store").write_bytes(b"")
    volume = read_volume(tmp_path)
    assert np.array_equal(volume.hu, BLOCK.hu)
    assert volume.warnings == ()


def test_the_source_lists_each_frame_and_survives_json(tmp_path):
    [path] = save([enhanced(make_datasets(BLOCK, ContrastBolusAgent="Iohexol")[::-1])], tmp_path)
    source = read_volume(path).source
    assert [s.frame_number for s in source.slices] == list(range(24, 0, -1))
    assert (source.contrast, source.slice_thickness_mm) == (True, 2.5)
    assert SourceSeries.model_validate_json(source.model_dump_json()) == source


@pytest.mark.parametrize(
    ("age", "born", "years"),
    [
        ("080Y", "", 80),
        ("006M", "", 0.5),
        ("45", "", 45),
        ("000Y", "", None),
        ("", "20060116", 17),
        ("", "20060115", 18),
        ("adult", "unknown", None),
    ],
)
def test_age(age, born, years):
    assert (
        PatientStudy(patient_age=age, patient_birth_date=born, study_date="20240115").age_years
        == years
    )


def test_reading_takes_little_more_memory_than_the_volume(tmp_path):
    volume = block((100, 256, 256))
    write_series(volume, tmp_path)
    tracemalloc.start()
    read_volume(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * volume.hu.nbytes


def test_reading_and_the_forms_import_neither_torch_nor_numba():
    modules = ["volume.reading", "volume.masks", "forms.pdf", "forms.sr", "forms.encapsulated"]
    code = "; ".join(f"import lobewise.{module}" for module in modules)
    code += "; import sys; assert not {'torch', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@needs_data
def test_a_real_series_equals_simpleitk():
    folder = DATA / "dicom" / "covid-chest"
    volume = read_volume(folder)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    assert np.array_equal(volume.hu, np.maximum(sitk.GetArrayViewFromImage(image), -1024))
    corner = [511, 300, 247]
    assert np.allclose(volume.grid.to_patient(corner), image.TransformIndexToPhysicalPoint(corner))


@needs_data
@pytest.mark.parametrize(
    ("name", "reason"), [("scout", "scout"), ("dose-report", "dose"), ("enhanced-head", "too few")]
)
def test_real_objects_that_are_no_volume_say_why(name, reason):
    with pytest.raises(DeclinedError, match=reason):
        read_volume(DATA / "dicom" / name)
