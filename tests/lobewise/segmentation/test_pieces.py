import numpy as np
import pytest
from scipy import ndimage

from lobewise.report.anatomy import Lobe
from lobewise.segmentation.checks import check_anatomy
from lobewise.segmentation.pieces import join_lobes, keep_lungs
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.grid import Grid


@pytest.mark.parametrize("seed", range(15))
def test_every_lobe_ends_as_one_piece_on_its_own_side(seed):
    random = np.random.default_rng(seed)
    fields = ndimage.gaussian_filter(random.normal(size=(5, 20, 20, 24)), (0, 2, 2, 2))
    left = np.arange(24) >= 12
    lobes = np.where(left, fields[:2].argmax(0) + 1, fields[2:].argmax(0) + 3).astype(np.uint8)
    join_lobes(lobes, plain=(LEFT, RIGHT))
    assert lobes.all()
    assert all(ndimage.label(lobes == lobe)[1] <= 1 for lobe in Lobe)
    assert ((lobes <= 2) == left).all()


@pytest.mark.parametrize(("whole", "left_over"), [(True, {0, 3}), (False, {0, 3, 4})])
def test_a_speck_is_a_lobe_only_where_the_scan_may_have_cut_it(whole, left_over):
    lobes = np.zeros((12, 12, 12), np.uint8)
    lobes[:10, :10, :10] = Lobe.RIGHT_UPPER
    lobes[0, :2, :2] = Lobe.RIGHT_MIDDLE
    lobes[11, 11, 11] = Lobe.RIGHT_UPPER
    join_lobes(lobes, plain=(RIGHT,) if whole else ())
    assert set(np.unique(lobes)) == left_over
    assert np.count_nonzero(lobes) == 1000


def test_gas_is_dropped_and_a_bulge_is_no_second_lung():
    sides = np.zeros((20, 20, 30), np.uint8)
    sides[5:, :, :15] = 2
    sides[10:12, :5, 15:18] = 1
    sides[:3, :5, 20:25] = 1
    kept = keep_lungs(sides, Grid.from_spacing(sides.shape, 10))
    assert np.bincount(kept.ravel())[1:].tolist() == [0, 4530]


def test_gas_far_below_the_lungs_does_not_stretch_the_chest():
    sides = np.zeros((100, 20, 20), np.uint8)
    sides[70:95], sides[:30, :10, :10] = 1, 1
    assert keep_lungs(sides, Grid.from_spacing(sides.shape, 10)).nonzero()[0].min() == 70


def test_missing_tiny_and_doubtful_lobes_are_named():
    lobes = np.repeat(np.uint8([1, 3, 4, 5]), (50, 2, 20, 50)).reshape(-1, 1, 1)
    certainty = dict.fromkeys(Lobe, 0.98) | {Lobe.RIGHT_LOWER: 0.8}
    grid = Grid.from_spacing(lobes.shape, 30)
    assert "resected" not in " ".join(check_anatomy(lobes, grid, certainty, (LEFT, RIGHT)))
    first, second, third = check_anatomy(lobes, grid, certainty, obscured=())
    assert first.startswith("No left lower lobe was found")
    assert second.startswith("The right upper lobe is unusually small")
    assert third.startswith("The right lower lobe has no clear border")


@pytest.mark.parametrize(("lobe", "kept"), [(Lobe.RIGHT_MIDDLE, True), (Lobe.RIGHT_UPPER, False)])
def test_only_a_middle_lobe_can_be_a_thirtieth_of_its_lung(lobe, kept):
    lobes = np.full((30, 4, 4), Lobe.RIGHT_LOWER, np.uint8)
    lobes[-1] = lobe
    join_lobes(lobes, plain=(RIGHT,))
    assert (lobe in lobes) == kept
    assert lobes.all()
