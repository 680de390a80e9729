import numpy as np
import pytest

from lobewise.phantom.chest import make_phantom
from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES
from recipes.segmentation.surgery import operate


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(spacing_xyz_mm=(3, 3, 3))


@pytest.mark.parametrize("sham", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_the_remaining_lobes_fill_most_of_each_side_and_keep_their_air(phantom, seed, sham):
    scan, lobes = operate(phantom.volume, phantom.lobes, np.random.default_rng(seed), sham)
    for members in (LEFT_LOBES, RIGHT_LOBES):
        before, after = np.isin(phantom.lobes, members), np.isin(lobes, members)
        assert sum(lobe in lobes for lobe in members) == len(members) - (not sham)
        assert not (after & ~before).any()
        assert after.sum() > 0.75 * before.sum()
        assert np.median(scan.hu[after]) < -700 < -300 < np.median(scan.hu[before & ~after])
    assert scan.grid.voxel_ml < phantom.volume.grid.voxel_ml
