"""What `extract` accepts, what it refuses, and what never changes its values."""

import gzip
import json
import math
import multiprocessing
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics import extract, extract_arrays
from tests.reference.cases import as_image, blob, tissue

MM = (1, 1, 1)
ORIGINAL = {"imageType": {"Original": {}}}


def usual(**options):
    return extract_arrays(tissue(), blob(), MM, **options)


def test_the_names_need_neither_numba_nor_numpy():
    code = "import sys, lobewise.radiomics.names; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_values_do_not_depend_on_the_number_of_threads():
    image, mask = tissue((40, 41, 42), np.float32), blob((40, 41, 42))
    one, *others = (extract_arrays(image, mask, MM, threads=n) for n in (1, 2, 7))
    assert others == [one, one]


def test_calls_may_overlap_and_may_follow_a_fork():
    expected = usual()
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda _: usual(), range(3))) == [expected] * 3
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(usual() != expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def test_files_images_and_arrays_of_any_layout_agree(tmp_path):
    spacing = (0.5, 0.75, 2)
    image, mask = as_image(tissue(), spacing), as_image(blob(), spacing)
    sitk.WriteImage(image, tmp_path / "image.nii.gz")
    sitk.WriteImage(mask, tmp_path / "mask.nrrd")
    expected = extract(image, mask)
    assert extract(tmp_path / "image.nii.gz", str(tmp_path / "mask.nrrd")) == expected
    assert extract_arrays(np.asfortranarray(tissue()), blob() > 0, spacing) == expected
    params = {"setting": {"resampledPixelSpacing": [1, 1, 1]}}
    assert extract_arrays(tissue(), blob(), spacing, params) == extract(image, mask, params)


def test_the_inputs_are_left_as_they_were():
    image, mask = tissue(dtype=np.float64), blob()
    extract_arrays(image, mask, MM)
    assert np.array_equal(image, tissue(dtype=np.float64))
    assert np.array_equal(mask, blob())


def test_every_label_counts_unless_one_is_chosen():
    mask = blob()
    mask[:7] *= 2

    def volume(params=ORIGINAL, **options):
        return extract_arrays(tissue(), mask, MM, params, **options)["original_shape_VoxelVolume"]

    assert volume() == (mask > 0).sum()
    assert volume(label=2) == volume({"setting": {"label": 2}}) == (mask == 2).sum()
    assert volume({"setting": {"label": 2}}, label=1) == (mask == 1).sum()
    with pytest.raises(DeclinedError, match="label 3"):
        volume(label=3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda mask: mask * 0, "empty"),
        (lambda mask: mask[::2], "spacing"),
        (lambda mask: mask[:, :, 7], "one is 2D"),
        (lambda mask: mask.SetSpacing((1, 1, 1.1)) or mask, "spacing"),
        (lambda mask: mask.SetOrigin((0, 0.5, 0)) or mask, "origin"),
        (lambda mask: mask.SetDirection((-1, 0, 0, 0, 1, 0, 0, 0, 1)) or mask, "outside"),
        (lambda mask: mask.SetDirection((0.8, -0.6, 0, 0.6, 0.8, 0, 0, 0, 1)) or mask, "direction"),
        (lambda _: as_image(np.where(blob(), 1, np.nan)), "NaN"),
        (lambda _: as_image(np.pad([[[1]]], [(0, 13), (0, 16), (0, 19)])), "too small"),
        (lambda _: "nowhere.nii", "not a file"),
    ],
)
def test_a_bad_mask_is_refused_with_its_cause(change, cause):
    with pytest.raises(DeclinedError, match=cause):
        extract(as_image(tissue()), change(as_image(blob())))


def test_bad_arrays_are_refused():
    with pytest.raises(DeclinedError, match="does not match"):
        extract_arrays(tissue(), blob()[1:], MM)
    with pytest.raises(DeclinedError, match="spacing"):
        extract_arrays(tissue(), blob(), (1, 0, 1))
    with pytest.raises(DeclinedError, match="real numbers"):
        extract_arrays(tissue(dtype=complex), blob(), MM)


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz", "cut.nrrd", "cut.mha"])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    path = tmp_path / name
    sitk.WriteImage(as_image(tissue()), path)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(DeclinedError, match=r"image .* cannot be read"):
        extract(path, as_image(blob()))


def test_a_header_that_promises_too_much_is_refused_unread(tmp_path):
    sitk.WriteImage(as_image(tissue()), tmp_path / "image.nii")
    content = bytearray((tmp_path / "image.nii").read_bytes())
    content[42:48] = np.full(3, 30_000, "<i2").tobytes()
    (tmp_path / "huge.nii.gz").write_bytes(gzip.compress(content))
    with pytest.raises(DeclinedError, match="voxels"):
        extract(tmp_path / "huge.nii.gz", as_image(blob()))


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("image_type", [{"Wavelet": {}}, {"LoG": {"sigma": [2]}}, {"LBP3D": {}}])
def test_a_hole_beside_the_mask_is_refused_only_by_filters_that_read_it(value, image_type):
    image = np.where(blob(), tissue(), value)
    assert extract_arrays(image, blob(), MM, ORIGINAL) == usual(params=ORIGINAL)
    with pytest.raises(DeclinedError, match="NaN or infinite"):
        extract_arrays(image, blob(), MM, {"imageType": image_type})


@pytest.mark.parametrize("outlier_only", [True, False])
def test_an_extreme_range_needs_little_memory(outlier_only):
    image = tissue(dtype=np.float64) * (1 if outlier_only else 1e6)
    image[tuple(np.argwhere(blob())[0])] = 2e9
    extract_arrays(image, blob(), MM)  # Compiling is not what is measured.
    tracemalloc.start()
    features = extract_arrays(image, blob(), MM, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert all(map(math.isfinite, features.values()))
    gray = image[blob() > 0] // 25 - image[blob() > 0].min() // 25 + 1
    assert features["original_gldm_HighGrayLevelEmphasis"] == pytest.approx((gray**2).mean())


def test_a_range_past_the_limits_is_refused():
    with pytest.raises(DeclinedError, match="too large for binWidth"):
        extract_arrays(tissue(dtype=np.float64) * 1e20, blob(), MM)
    ramp = np.arange(41.0**3).reshape(41, 41, 41) * 25
    with pytest.raises(DeclinedError, match="68,921 grey levels"):
        extract_arrays(ramp, np.ones_like(ramp), MM, ORIGINAL)


def test_yaml_and_json_files_are_read_as_saved(tmp_path):
    params = {"setting": {"binWidth": 10}, "featureClass": {"ngtdm": None}}
    yaml = "# Größe\r\nsetting:\r\n  binWidth: 1e1\r\n  distances: [1]\r\nfeatureClass:\r\n  ngtdm:"
    (tmp_path / "a.yaml").write_text(yaml, "utf-8-sig")
    (tmp_path / "a.json").write_text(json.dumps(params, indent="\t"), "utf-8-sig")
    expected = usual(params=params)
    assert len(expected) == 5
    assert usual(params=tmp_path / "a.yaml") == usual(params=tmp_path / "a.json") == expected


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("setting: {weightingNorm: euclidean}", "weightingNorm"),
        ("setting: {distances: [1, 200]}", "distances"),
        ("setting: {symmetricalGLCM: false}", "symmetricalGLCM"),
        ("setting: {interpolator: 11}", "interpolator"),
        ("setting: {binwidth: 10}", "binwidth"),
        ("setting: {bin_width: 10}", "bin_width"),
        ("setting: {binWidth: 0}", "binWidth"),
        ("setting: {binWidth: wide}", "binWidth"),
        ("setting: {interpolator: cubic}", "interpolator"),
        ("setting: {minimumROISize: 100000}", "minimumROISize"),
        ("setting: {resegmentRange: [5000, 6000]}", "resegmentRange"),
        ("setting: {resampledPixelSpacing: [1, 1]}", "resampledPixelSpacing"),
        ("setting: {resampledPixelSpacing: [0.001, 0.001, 0.001]}", "resampledPixelSpacing"),
        ("voxelSetting: {kernelRadius: 0}", "kernelRadius"),
        ("imageType: {LBP2D: {}}", "LBP2D"),
        ("imageType: {LoG: {}}", "sigma"),
        ("imageType: {Wavelet: {level: 2}}", "level"),
        ("imageType: {Wavelet: {wavelet: dmey}}", "dmey"),
        ("imageType: {LBP3D: {lbp3DLevels: 3}}", "lbp3DLevels"),
        ("imageType: {Original: {normalize: true}}", "normalize"),
        ("imageType: [Original]", "imageType"),
        ("featureClass: {gldzm: }", "gldzm"),
        ("featureClass: {glcm: [Homogeneity1]}", "Homogeneity1"),
        ("featureClass: {glcm: Contrast}", "glcm"),
        ("featureClass: {shape2D: }", "shape2D"),
        ("setting: {", "cannot be read"),
        ("", "empty"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tmp_path, text, named):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(DeclinedError, match=named):
        usual(params=tmp_path / "params.yaml")
