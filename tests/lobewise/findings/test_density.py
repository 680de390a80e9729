import numpy as np
import pytest
from scipy import ndimage

from lobewise.findings.burden import measure_burden
from lobewise.findings.density import Densities
from lobewise.report.anatomy import Lobe
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from tests.support.chests import LUNG_HU, Chest


def figures(burden):
    return burden.mean_hu, burden.perc15_hu, burden.low_attenuation_percent


def measured(chest, coverage=Coverage.WHOLE):
    return measure_burden(chest.segmentation(coverage), set())[:2]


def emphysematous():
    """The front half of the left upper lobe is at -990 HU."""
    chest = Chest()
    chest.hu[(chest.lobes == Lobe.LEFT_UPPER) & (chest.y < 0)] = -990
    return chest


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 4), (5, 8, 7), (12, 9, 10)])
def test_the_filter_is_a_gaussian_of_1_mm_over_lung_voxels_alone(shape):
    rng = np.random.default_rng(0)
    hu, lobes = rng.uniform(-1000, 0, shape).astype("f"), rng.integers(0, 6, shape, np.uint8)
    image = Volume(hu, Grid.from_spacing(shape, 1.0))
    found = Densities.from_segmentation(Segmentation(image, lobes, 0 * lobes, Coverage.WHOLE))
    kernel = np.einsum("i,j,k", *[[1.0, 4, 6, 4, 1]] * 3)
    total, weight = (
        ndimage.correlate(a * (lobes > 0), kernel, mode="constant")[::2, ::2, ::2]
        for a in (hu, 1.0)
    )
    inside = lobes[::2, ::2, ::2] > 0
    assert found.smoothed_hu == pytest.approx(total[inside] / weight[inside], abs=0.01)


def test_each_lobe_has_its_own_figures_and_the_chest_wall_is_in_none():
    lungs, lobes = measured(emphysematous())
    assert figures(lobes.right_lower) == (LUNG_HU, LUNG_HU, 0)
    assert figures(lobes.left_upper) == pytest.approx((-920, -990, 50), abs=2)
    assert figures(lungs) == pytest.approx((-867.5, LUNG_HU, 12.5), abs=0.7)


@pytest.mark.parametrize("noise_hu", [25, 50, 100])
@pytest.mark.parametrize("sharpening", [0, 2])
def test_noise_and_a_sharp_kernel_neither_make_nor_hide_emphysema(noise_hu, sharpening):
    chest = emphysematous()
    chest.hu = ndimage.gaussian_filter(chest.hu, 0.7)  # A scanner's own blur.
    _, quiet = measured(chest)
    chest.add_noise(noise_hu)
    chest.hu += sharpening * (chest.hu - ndimage.gaussian_filter(chest.hu, (0, 0.6, 0.6)))
    _, lobes = measured(chest)
    assert lobes.right_lower.low_attenuation_percent < 0.01
    assert lobes.right_lower.perc15_hu == pytest.approx(LUNG_HU, abs=3 + noise_hu / 5)
    assert quiet.left_upper.low_attenuation_percent > 40
    assert lobes.left_upper.low_attenuation_percent == pytest.approx(
        quiet.left_upper.low_attenuation_percent, abs=3
    )


def test_a_missing_lobe_and_a_partial_scan_have_no_densities():
    chest = Chest()
    assert figures(measured(chest, Coverage.PARTIAL)[0]) == (None, None, None)
    chest.lobes[chest.lobes == Lobe.RIGHT_MIDDLE] = 0
    assert figures(measured(chest)[1].right_middle) == (None, None, None)
