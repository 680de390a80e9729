"""Voxel-based features beside those of pyradiomics 3.0.1, run live."""

import numpy as np
import pytest
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics import extract_arrays, extract_maps, maps
from lobewise.radiomics.names import IMAGE_CLASSES
from tests.reference.cases import as_image, blob, tissue

SHAPE, MM = (9, 10, 11), (0.7, 0.9, 2.5)
IMAGE, MASK = tissue(SHAPE), blob(SHAPE)
# pyradiomics gives no MCC at all once a single window lacks a pair in some direction.
CLASSES = {group: [n for n in names if n != "MCC"] for group, names in IMAGE_CLASSES.items()}
SPECKS = (np.random.default_rng(0).random(SHAPE) < 0.08).astype(np.uint8)
CASES = {
    "radius 1": ({}, {}),
    "radius 2": ({}, {"kernelRadius": 2, "initValue": "nan", "voxelBatch": 10_000}),
    "in plane": ({"force2D": True, "force2Ddimension": 1}, {"kernelRadius": 3, "initValue": -1}),
    "unmasked": ({"binCount": 8, "voxelArrayShift": 1000}, {"maskedKernel": False}),
    "distances": ({"distances": [1, 3], "gldm_a": 1}, {}),
    "resampled": ({"resampledPixelSpacing": [1.5, 1.5, 2], "resegmentRange": [-650, 0]}, {}),
    "cropped": ({"preCrop": True, "padDistance": 1}, {"kernelRadius": 2}),
    "specks": ({}, {"kernelRadius": 2}),
}


def assert_equal(pyradiomics, params, mask=MASK, count=92):
    image, mask = as_image(IMAGE, MM), as_image(mask, MM)
    ours = dict(extract_maps(image, mask, params))
    theirs = pyradiomics.extract(image, mask, params, maps=True)
    assert list(ours) == list(theirs)
    assert len(ours) == count
    for name, expected in theirs.items():
        assert ours[name].GetOrigin() == pytest.approx(expected.GetOrigin())
        assert ours[name].GetSpacing() == pytest.approx(expected.GetSpacing())
        found, expected = map(sitk.GetArrayFromImage, (ours[name], expected))
        slack = 1e-7 if name.endswith(("MCC", "Imc2")) else 1e-9  # Roots of a rounding error
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=slack, err_msg=name)


@pytest.mark.parametrize("case", CASES)
def test_every_map_is_equal(pyradiomics, case):
    setting, voxel = CASES[case]
    params = {"setting": {"binWidth": 50} | setting, "voxelSetting": voxel, "featureClass": CLASSES}
    assert_equal(pyradiomics, params, SPECKS if case == "specks" else MASK)


def test_maps_of_filtered_images_are_equal(pyradiomics):
    params = {
        "imageType": {"LoG": {"sigma": [1.0]}, "Gradient": {}, "Wavelet": {}},
        "featureClass": {"firstorder": ["Median"], "glcm": ["Contrast"]},
    }
    assert_equal(pyradiomics, params, count=20)


def test_mcc_is_equal_where_pyradiomics_has_it(pyradiomics):
    params = {
        "setting": {"binWidth": 100},
        "voxelSetting": {"maskedKernel": False},
        "featureClass": {"glcm": ["MCC"]},
    }
    assert_equal(pyradiomics, params, count=1)


def test_each_map_alone_holds_the_features_of_its_window_as_a_region():
    """A window that reaches the whole mask. Alone, a feature takes the fewest passes."""
    mask = np.pad(blob((3, 3, 3), margin=0), [(3, 3), (3, 4), (3, 5)])
    region = extract_arrays(IMAGE, mask, MM, {})
    for group, names in IMAGE_CLASSES.items():
        for name in names:
            params = {"featureClass": {group: [name]}, "voxelSetting": {"kernelRadius": 2}}
            ((key, found),) = extract_maps(as_image(IMAGE, MM), as_image(mask, MM), params)
            values = sitk.GetArrayFromImage(found)[1:, 1:, 1:][np.nonzero(mask[2:, 2:, 2:])]
            assert values == pytest.approx(region[key], rel=1e-9, abs=1e-7), key


def test_a_map_depends_on_neither_threads_nor_chunks(monkeypatch):
    def arrays(threads):
        found = extract_maps(as_image(IMAGE[4]), as_image(MASK[4]), threads=threads)
        return [sitk.GetArrayFromImage(image) for _, image in found]

    whole = arrays(1)
    monkeypatch.setattr(maps, "CHUNK", 3)
    np.testing.assert_array_equal(arrays(3), whole)
    assert (len(whole), whole[0].ndim) == (93, 2)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"featureClass": {"shape": None}}, "no map"),
        ({"setting": {"binWidth": 0.01}}, "limit for a map"),
        ({"imageType": {"LBP3D": {}}, "voxelSetting": {"maskedKernel": False}}, "maskedKernel"),
    ],
)
def test_what_cannot_be_mapped_is_refused(params, cause):
    with pytest.raises(DeclinedError, match=cause):
        dict(extract_maps(as_image(IMAGE), as_image(MASK), params))
