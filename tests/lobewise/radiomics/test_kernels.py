"""Each kernel beside the library or the plain formula that it replaces, on seeded inputs."""

import numpy as np
import pytest
import pywt
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import pdist

from lobewise.radiomics import extract_arrays
from lobewise.radiomics.counting import tally
from lobewise.radiomics.filters.laplacian import laplacian_of_gaussian
from lobewise.radiomics.filters.spline import spline_coefficients
from lobewise.radiomics.filters.wavelet import wavelet_bands
from lobewise.radiomics.glcm import glcm_features
from lobewise.radiomics.region import Region, find_neighbours
from tests.reference.cases import as_image

pytestmark = pytest.mark.parametrize("seed", range(12))


def random_case(seed, smallest=4):
    rng = np.random.default_rng(seed)
    shape = rng.integers(smallest, 20, 3)
    shape[seed % 3] += 60 * (seed % 2)  # Longer than one block of lanes.
    image = rng.normal(-500, 200, shape).astype([np.int16, np.float32, np.float64][seed // 4])
    mask = rng.random(shape) < rng.uniform(0.2, 0.9)
    mask.flat[0] = True
    return image, mask, rng.uniform(0.5, 3, 3)


def test_wavelet_bands_are_those_of_pywavelets(seed):
    image, mask, _ = random_case(seed, smallest=1)
    name = ["coif1", "sym3", "bior2.2", "db1"][seed % 4]
    even = np.pad(image, [(0, size % 2) for size in image.shape], "wrap")
    bands = wavelet_bands(image, Region(mask), name, (0, 1, 2))
    for key, expected in pywt.swtn(even, name, level=1, axes=(2, 1, 0))[0].items():
        ours = bands["wavelet-" + key.replace("a", "L").replace("d", "H")]
        np.testing.assert_allclose(ours, expected[np.nonzero(mask)], atol=1e-9)


def test_the_laplacian_is_that_of_itk(seed):
    image, mask, spacing = random_case(seed)
    expected = sitk.LaplacianRecursiveGaussian(as_image(image, spacing[::-1].tolist()), 2.5, True)
    ours = laplacian_of_gaussian(image, Region(mask), spacing, 2.5, (0, 1, 2))
    np.testing.assert_allclose(ours, sitk.GetArrayFromImage(expected)[mask], atol=1e-4)


def test_spline_coefficients_are_those_of_scipy(seed):
    image, _, _ = random_case(seed, smallest=1)
    expected = ndimage.spline_filter(image, mode="mirror")
    np.testing.assert_allclose(spline_coefficients(image), expected, atol=1e-9)


@pytest.mark.parametrize("size", [50, 2**32 - 1])
def test_a_tally_is_the_same_by_table_and_by_sorting(seed, size):
    rng = np.random.default_rng(seed)
    keys = rng.choice(rng.integers(size, size=40), 500).astype(np.uint32)
    np.testing.assert_array_equal(tally(keys, size), np.unique(keys, return_counts=True))


def test_mcc_is_the_second_singular_value(seed):
    rng = np.random.default_rng(seed)
    levels = [3, 10, 60, 400][seed % 4]
    field = ndimage.gaussian_filter1d(rng.normal(size=4000), [0.1, 1, 20][seed // 4])
    ranks = np.unique(np.round(field / np.ptp(field) * levels), return_inverse=True)[1] + 1
    matrix = np.zeros((ranks.max(), ranks.max()))
    np.add.at(matrix, (ranks[1:] - 1, ranks[:-1] - 1), 1)
    matrix += matrix.T
    scale = np.sqrt(np.outer(matrix.sum(axis=0), matrix.sum(axis=0)))
    previous = find_neighbours(Region(np.ones((1, 1, len(ranks)), bool)), (2,)).previous
    rank, gray = np.append(ranks, 0).astype(np.uint16), np.arange(ranks.max() + 1.0)
    expected = np.linalg.svdvals(matrix / scale)[1]
    assert glcm_features(rank, gray, previous)["MCC"][0] == pytest.approx(expected, rel=1e-7)


def test_zones_are_the_connected_components_of_each_level(seed):
    image, mask, spacing = random_case(seed)
    params = {"setting": {"binWidth": 200}, "featureClass": {"glszm": None}}
    sizes = np.concatenate(
        [
            np.bincount(ndimage.label(mask & (image // 200 == n), np.ones((3, 3, 3)))[0].flat)[1:]
            for n in np.unique(image // 200)
        ]
    )
    features = extract_arrays(image, mask, spacing, params)
    assert features["original_glszm_ZonePercentage"] == pytest.approx(len(sizes) / mask.sum())
    assert features["original_glszm_ZoneVariance"] == pytest.approx(sizes.var())


def test_the_diameter_is_the_longest_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    mask, spacing = rng.random((6, 8, 9)) < rng.uniform(0.05, 0.9), rng.uniform(0.5, 3, 3)
    faces = np.concatenate([np.argwhere(mask) + step / 2 for step in [*np.eye(3), *-np.eye(3)]])
    features = extract_arrays(mask * 1.0, mask, spacing[::-1], {"featureClass": {"shape": None}})
    expected = pdist(faces * spacing).max()
    assert features["original_shape_Maximum3DDiameter"] == pytest.approx(expected)
