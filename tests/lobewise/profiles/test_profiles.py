import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from lobewise.profiles.names import SLICE_FEATURES
from lobewise.profiles.pictures import SIDE, WINDOW_HU, Picture, locate, standardise, take_picture
from lobewise.profiles.smoothing import SIGMA_MM, smooth
from lobewise.profiles.study import choose_slices, picture_rows, slice_profile
from lobewise.profiles.table import read_features, write_features
from lobewise.report.anatomy import Lobe
from lobewise.segmentation.networks import load_networks
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged, resample_linear
from tests.support import dicom
from tests.support.chests import Chest, true_segmentation


@pytest.mark.parametrize("shape", [(7, 9, 11), (1, 5, 4), (3, 1, 1)])
def test_smoothing_is_the_stated_gaussian(shape):
    hu = np.random.default_rng(0).normal(-500, 300, shape).astype(np.float32)
    expected = ndimage.gaussian_filter(hu, SIGMA_MM, mode="nearest", truncate=2)
    assert smooth(hu) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("widths", "apart", "chosen"),
    [
        ([10, 11, 12, 13, 14, 15, 16], 1, [6, 5, 4, 3, 2]),
        ([10, 11, 12, 13, 14, 15, 16], 3, [6, 3, 0]),
        ([5, 20, 6, 0], 1, [1, 2]),
        ([0, 8, 3], 1, [1]),
        ([0, 3], 1, []),
    ],
)
def test_two_to_five_of_the_largest_slices_are_chosen(widths, apart, chosen):
    lesions = np.zeros((len(widths), 4, 20), np.uint8)
    for plane, width in zip(lesions, widths, strict=True):
        plane[:, :width] = 1
    assert choose_slices(lesions, apart) == chosen


def test_a_line_of_pixels_is_not_chosen():
    assert choose_slices(np.ones((1, 1, 40), np.uint8), 1) == []


def test_a_picture_is_the_body_without_the_table():
    chest = Chest()
    chest.hu[:, 238:] = 200
    picture, box = take_picture(
        Volume(chest.hu, chest.grid), chest.grid.crop(np.s_[40:41, 30:210, 30:210])
    )
    assert picture.hu.shape == (SIDE, SIDE)
    assert np.array(box.bounds_mm())[:, :2] == pytest.approx(
        np.array([[-115] * 2, [115] * 2]), abs=2
    )


def test_standardising_restores_the_aspect_and_hides_the_window():
    hu = np.tile(np.linspace(-1100, 100, SIDE, dtype=np.float32), (SIDE, 1))
    (wide,), (narrow,) = (standardise([Picture(hu.clip(max=top), 400, 200)]) for top in (50, -200))
    assert wide.shape == (68 + 8, 136 + 8)
    assert np.array_equal(wide, narrow)
    assert (wide.min(), wide.max()) == WINDOW_HU


def test_the_slice_profile_reads_lesion_pixels_only():
    planes = np.random.default_rng(0).normal(-500, 100, (2, 2, 30, 30)).astype(np.float32)
    lesions = np.zeros((2, 30, 30), np.uint8)
    lesions[:, 5:20, 8:22] = 1
    planes[1][lesions != 0] = planes[0][lesions != 0]
    rows = picture_rows(planes[0], lesions)
    assert rows == picture_rows(planes[1], lesions)
    assert set(rows[0]) == set(SLICE_FEATURES)


def test_located_pixels_show_the_anatomy_that_lies_there():
    chest = Chest().ball((55, 20, 45), 20)
    chest.hu[60:, :, :15] = 40  # An arm, so that the boxes differ.
    volume = Volume(chest.hu, chest.grid)
    lungs = (chest.grid.crop(np.s_[z : z + 1, 30:210, 30:210]) for z in (45, 70))
    pictures, boxes = zip(*(take_picture(volume, box) for box in lungs), strict=True)
    for plane, grid in zip(standardise(pictures), locate(pictures, boxes), strict=True):
        true_hu = resample_linear(chest.hu.clip(*WINDOW_HU), chest.grid, grid, WINDOW_HU[0])[0]
        assert np.corrcoef(plane.ravel(), true_hu.ravel())[0, 1] > 0.98


@pytest.fixture(scope="module")
def networks():
    return load_networks()


@pytest.fixture(scope="module")
def phantom():
    return dicom.phantom((1.4, 1.3, 2.0))


def test_the_slice_profile_hardly_depends_on_how_the_scan_was_stored(phantom, networks):
    volume, segmentation = phantom.volume, true_segmentation(phantom)
    low, high = volume.grid.bounds_mm()
    prone = Grid.from_spacing((80, 300, 370), (-1, -1, 4), (high[0], high[1], low[2] + 2))
    stored = Volume(resample_averaged(volume.hu, volume.grid, prone), prone)
    thin, thick = (slice_profile(v, segmentation, networks) for v in (volume, stored))
    for feature in ("firstorder_Mean", "firstorder_Entropy", "glcm_Correlation", "glcm_Id"):
        name = f"slice_original_{feature}"
        assert thick[name] == pytest.approx(thin[name], rel=0.05)


def test_the_slice_profile_gives_a_lesions_true_hu(networks):
    chest = Chest().ball((55, 20, 45), 30)
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(chest.hu.shape), 3)
    chest.hu += (80 / texture.std() * texture * (chest.lesions != 0)).astype(np.float32)
    segmentation = chest.segmentation()
    features = slice_profile(segmentation.image, segmentation, networks)
    levels = choose_slices(chest.lesions, 10)
    true_hu = np.mean([np.median(chest.hu[z][chest.lesions[z] != 0]) for z in levels])
    assert features["slice_original_firstorder_Median"] == pytest.approx(true_hu, abs=20)


def test_the_slice_profile_follows_a_readers_mask(phantom, networks):
    whole = true_segmentation(phantom)
    every_lesion = whole.lesions
    left = replace(whole, lesions=every_lesion * (whole.lobes <= Lobe.LEFT_LOWER))

    def energy(segmentation, uncorrected):
        """It grows with the number of pixels."""
        features = slice_profile(phantom.volume, segmentation, networks, uncorrected)
        return features["slice_original_firstorder_Energy"]

    assert energy(whole, every_lesion) == energy(whole, None)
    assert energy(left, every_lesion) < 0.8 * energy(left, None)
    assert energy(replace(whole, lesions=whole.lobes.clip(0, 1)), every_lesion) > 2 * energy(
        whole, None
    )


def test_a_lesion_too_small_for_a_picture_gives_no_numbers(networks):
    segmentation = Chest().ball((60, 0, 60), 2).segmentation()
    features = slice_profile(segmentation.image, segmentation, networks)
    assert tuple(features) == SLICE_FEATURES
    assert all(map(math.isnan, features.values()))


@pytest.mark.parametrize("features", [{}, {"a": 0.1 + 0.2, "b-c": np.float64(-1e-300)}])
def test_the_table_reads_back_exactly(features, tmp_path):
    write_features(features, tmp_path / "features.csv")
    assert read_features(tmp_path / "features.csv") == features
