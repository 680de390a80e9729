"""Our features beside those of pyradiomics 3.0.1, run live."""

import math
import re

import numpy as np
import pytest
import SimpleITK as sitk

from lobewise.radiomics import extract
from lobewise.radiomics.names import (
    CLASSES,
    FEATURE_NAMES,
    IMAGE_CLASSES,
    ON_REQUEST,
    SLICE_FEATURE_NAMES,
)
from tests.reference.cases import as_image, at_one_mm, blob, nearest_voxels, tissue
from tests.reference.peer import HUANG, PeerError, disagreements
from tests.support.environment import DATA, needs_data

UNEQUAL_MM = (0.7, 0.9, 2.5)
WITHOUT_LBP = {"imageType": {k: v for k, v in HUANG["imageType"].items() if k != "LBP3D"}}


def only(mask, *part):
    kept = np.zeros_like(mask)
    kept[part] = mask[part]
    return kept


def voxels(*points):
    mask = np.zeros((14, 17, 20), np.uint8)
    mask[tuple(np.transpose(points))] = 1
    return mask


def islands():
    mask = np.zeros((24, 25, 26), np.uint8)
    mask[::3, ::3, ::3] = 1
    mask[1::3, ::3, ::3] = mask[::3, 1::6, ::3] = 1
    return mask


def with_flat_core(image):
    image[4:, 4:, 4:] = -600
    return image


def with_metal(image):
    image[7, 8, 9] = 3071
    return image


CORNER = voxels((0, 0, 0))
CASES = {
    "int16": (tissue(), blob()),
    "float32": (tissue(dtype=np.float32), blob()),
    "float64": (tissue(dtype=np.float64), blob()),
    "whole numbers as float64": (np.round(tissue() / 16) * 16, blob()),
    "uint16": ((tissue() + 1024).clip(0).astype(np.uint16), blob()),
    "int32": (tissue(dtype=np.int32), blob()),
    "unequal spacing": (tissue(), blob(), UNEQUAL_MM),
    "odd sizes": (tissue((11, 13, 15)), blob((11, 13, 15), margin=1)),
    "mask at every border": (tissue(), blob(margin=0), UNEQUAL_MM),
    "far from the borders": (tissue((90, 91, 92)), blob((90, 91, 92), margin=41)),
    "648 islands": (tissue((24, 25, 26)), islands()),
    "one axial slice": (tissue(), only(blob(), 7), UNEQUAL_MM),
    "one sagittal slice": (tissue(), only(blob(), ..., 9), UNEQUAL_MM),
    "five voxels": (tissue(), voxels((5, 5, 5), (5, 5, 6), (5, 6, 6), (6, 6, 6), (6, 7, 7))),
    "two voxels": (tissue(), voxels((5, 5, 5), (5, 6, 6))),
    "flat core": (with_flat_core(tissue()), blob()),
    "flat core, float32": (with_flat_core(tissue(dtype=np.float32)), blob()),
    "flat core, float64": (with_flat_core(tissue(dtype=np.float64)), blob()),
    "flat up to the border": (np.full((14, 17, 20), -613, np.int16), blob(margin=0) | CORNER),
    "flat, float64": (np.full((14, 17, 20), -613.0), blob(margin=0) | CORNER),
    "metal": (with_metal(tissue()), blob() | voxels((7, 8, 9))),
}


def both(pyradiomics, image, mask, spacing=(1, 1, 1), ours=None, theirs=HUANG):
    image, mask = as_image(image, spacing), as_image(mask, spacing)
    return extract(image, mask, ours), pyradiomics.extract(image, mask, theirs)


@pytest.mark.parametrize("case", CASES)
def test_all_1316_features_are_equal(pyradiomics, case):
    ours, theirs = both(pyradiomics, *CASES[case])
    assert tuple(ours) == tuple(theirs) == FEATURE_NAMES
    assert len(ours) == 1316
    assert disagreements(ours, theirs) == {}


@needs_data
@pytest.mark.parametrize(("case", "resampled"), [("coronacases_004", 1), ("radiopaedia_2", 0)])
def test_real_lesions_are_equal(pyradiomics, case, resampled):
    image = sitk.ReadImage(DATA / "lesions" / f"{case}_image.nii.gz")
    mask = nearest_voxels(sitk.ReadImage(DATA / "lesions" / f"{case}_lesion.nii.gz") > 0, 6000)
    middle = np.argwhere(sitk.GetArrayViewFromImage(mask)).mean(axis=0).astype(int)[::-1]
    box = tuple(slice(max(int(n) - 40, 0), int(n) + 40) for n in middle)
    image, mask = at_one_mm(image[box], mask[box]) if resampled else (image[box], mask[box])
    theirs = pyradiomics.extract(image, mask, HUANG)
    assert len(theirs) == 1316
    assert disagreements(extract(image, mask), theirs) == {}


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_wholly_flat_image_is_equal_and_has_lbp_features_too(pyradiomics, dtype):
    flat = np.full((14, 17, 20), -613, dtype)
    with pytest.raises(PeerError):  # Its LBP kurtosis is NaN, which it then cannot bin.
        both(pyradiomics, flat, blob())
    ours, theirs = both(pyradiomics, flat, blob(), theirs=WITHOUT_LBP)
    assert disagreements(ours, theirs) == {}
    assert tuple(ours) == FEATURE_NAMES
    assert all(map(math.isfinite, ours.values()))
    assert ours["lbp-3D-k_firstorder_Variance"] == 0


def test_an_8_bit_image_is_equal_up_to_its_last_value(pyradiomics):
    image = (tissue() + 630).clip(0, 255).astype(np.uint8)
    # With an integer width, pyradiomics' last bin edge overflows the image's type.
    ours, theirs = both(pyradiomics, image, blob(), theirs=HUANG | {"setting": {"binWidth": 25.0}})
    assert ours["original_firstorder_Maximum"] == 255
    assert disagreements(ours, theirs) == {}


def test_voxels_that_do_not_touch_have_no_cooccurrence(pyradiomics):
    apart = voxels((3, 3, 3), (3, 3, 8), (7, 4, 12), (9, 13, 6))
    ours, theirs = both(pyradiomics, tissue(), apart)
    assert math.isnan(ours["original_glcm_Contrast"])
    # With one grey level pyradiomics answers 1 for MCC without looking for a pair.
    assert all(name.endswith("MCC") and theirs[name] == 1 for name in disagreements(ours, theirs))


def test_a_volume_of_one_slice_keeps_the_log_features_that_pyradiomics_drops(pyradiomics):
    image, mask = tissue((1, 30, 31)), blob((30, 31))[None]
    ours, theirs = both(pyradiomics, image, mask, UNEQUAL_MM)
    assert len(theirs) == 1316 - 186
    assert disagreements(ours, theirs) == {}
    _, flat = both(pyradiomics, image[0], mask[0], UNEQUAL_MM)
    log = {k: v for k, v in flat.items() if k.startswith("log") and "TotalEnergy" not in k}
    assert len(log) == 184
    assert disagreements(ours, log) == {}


def test_a_2d_image_is_equal(pyradiomics):
    mask = (np.random.default_rng(0).random((30, 31)) < 0.6).astype(np.uint8)
    ours, theirs = both(pyradiomics, tissue((30, 31)), mask, UNEQUAL_MM)
    assert tuple(ours) == tuple(theirs) == SLICE_FEATURE_NAMES
    assert disagreements(ours, theirs) == {}


@pytest.mark.parametrize("seed", range(10))
def test_the_shape_of_any_mask_is_equal(pyradiomics, seed):
    rng = np.random.default_rng(seed)
    mask = (rng.random((14, 17, 20)) < rng.uniform(0.02, 0.9)).astype(np.uint8)
    params = {"featureClass": {"shape": CLASSES["shape"] + ON_REQUEST["shape"]}}
    spacing = rng.uniform(0.4, 5, 3).tolist()
    ours, theirs = both(pyradiomics, tissue(), mask, spacing, params, params)
    assert len(theirs) == 17
    assert disagreements(ours, theirs, original=1e-10) == {}


PLANAR = {"Original": {}, "Wavelet": {}}
INTENSITY_IMAGES = ("Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
PARAMETERS = {
    "defaults": {"setting": {"weightingNorm": None, "resampledPixelSpacing": None}},
    "bin width": {"setting": {"binWidth": 7.3, "voxelArrayShift": 1000}},
    "bin count": {"setting": {"binCount": 32}, "imageType": PLANAR},
    "overrides": {"imageType": {"Original": {"binWidth": 50}, "LoG": {"sigma": [1, 1.5]}}},
    "distances": {"setting": {"distances": [1, 2]}},
    "one far distance, in plane": {
        "setting": {"distances": [3], "force2D": True, "gldm_a": 2},
        "featureClass": dict.fromkeys(IMAGE_CLASSES),
    },
    "a distance of one image type": {"imageType": {"Original": {"distances": [2]}, "Square": {}}},
    "dependence within a level": {"setting": {"gldm_a": 1}},
    "settings for maps": {"voxelSetting": {"kernelRadius": 2, "initValue": "nan"}},
    **{
        f"interpolator {number}": {
            "setting": {"resampledPixelSpacing": [2, 2, 2], "interpolator": number}
        }
        for number in (1, 2, *range(4, 11))
    },
    "MR in slices": {
        "setting": {"normalize": True, "normalizeScale": 100, "preCrop": True, "force2D": True}
        | {"resampledPixelSpacing": [1, 1, 0], "binWidth": 5, "voxelArrayShift": 300},
        "imageType": PLANAR | {"LoG": {"sigma": [2.0, 5.0]}},
        "featureClass": {"shape": None, "firstorder": [], "glszm": None},
    },
    "chosen features": {"featureClass": {"glcm": ["MCC"], "firstorder": ["StandardDeviation"]}},
    "haar": {"imageType": {"Wavelet": {"wavelet": "haar"}}},
    "db4": {"imageType": {"Wavelet": {"wavelet": "db4"}}},
    "intensity images": {"imageType": {name: {} for name in INTENSITY_IMAGES}},
    "gradient in voxels": {"imageType": {"Gradient": {"gradientUseSpacing": False}}},
    "cropped": HUANG | {"setting": {"preCrop": True, "padDistance": 1}},
    "resampled": {"setting": {"resampledPixelSpacing": [1, 1, 1]}, "imageType": PLANAR},
    "resampled in plane": {
        "setting": {"resampledPixelSpacing": [1.5, 1.5, 0], "interpolator": "sitkLinear"}
    },
    "resampled to the same": {
        "setting": {"resampledPixelSpacing": [0, 0, 0], "padDistance": 1},
        "imageType": PLANAR,
    },
    "normalised": {"setting": {"normalize": True, "normalizeScale": 100, "removeOutliers": 2}},
    "resegmented": {"setting": {"resegmentRange": [-700, -400]}},
    "resegmented by sigma": {
        "setting": {"resegmentRange": [-1], "resegmentMode": "sigma", "resegmentShape": True}
    },
    "resegmented relatively": {"setting": {"resegmentRange": [6], "resegmentMode": "relative"}},
    **{
        f"2D across axis {axis}": {
            "setting": {"force2D": True, "force2Ddimension": axis},
            "imageType": PLANAR,
            "featureClass": {group: None for group in CLASSES if group != "shape2D"},
        }
        for axis in range(3)
    },
}


@pytest.mark.parametrize("case", PARAMETERS)
def test_parameters_mean_the_same(pyradiomics, case):
    params = PARAMETERS[case]
    ours, theirs = both(pyradiomics, tissue(dtype=np.float32), blob(), UNEQUAL_MM, params, params)
    assert list(ours) == list(theirs)
    assert disagreements(ours, theirs) == {}


def test_interpolator_3_is_the_b_spline_that_pyradiomics_documents():
    image, mask = as_image(tissue()), as_image(blob())
    numbered, named = (
        extract(image, mask, {"setting": {"resampledPixelSpacing": [2] * 3, "interpolator": kind}})
        for kind in (3, "sitkBSpline")
    )
    assert numbered == named


def test_additional_info_gives_the_same_diagnostics(pyradiomics):
    setting = {"resampledPixelSpacing": [1, 1, 1], "resegmentRange": [-700, -400]}
    params = {"setting": setting | {"additionalInfo": True}}
    ours, theirs = both(pyradiomics, tissue(), blob(), UNEQUAL_MM, params, params)
    assert disagreements(ours, theirs) == {}
    shared = [name for name in pyradiomics.diagnostics if re.search("_(Image|Mask)-", name)]
    shared.remove("diagnostics_Mask-original_Hash")
    assert len(shared) > 35
    for name in shared:
        assert ours[name] == pytest.approx(pyradiomics.diagnostics[name]), name


def test_forcing_2d_on_one_slice_is_equal(pyradiomics):
    params = {"setting": {"force2D": True}, "featureClass": {"shape2D": None, "glrlm": None}}
    for image, mask in ((tissue(), only(blob(), 7)), (tissue()[7], blob()[7])):
        ours, theirs = both(pyradiomics, image, mask, UNEQUAL_MM, params, params)
        assert list(ours) == list(theirs)
        assert disagreements(ours, theirs) == {}


def test_a_mask_on_another_grid_is_corrected_on_request(pyradiomics):
    image, mask = as_image(tissue()), as_image(blob((8, 9, 10), margin=1), (1.5, 1.5, 1.5))
    params = {"setting": {"correctMask": True}}
    theirs = pyradiomics.extract(image, mask, params)
    assert len(theirs) == 107
    assert disagreements(extract(image, mask, params), theirs) == {}
