import numpy as np
import pytest

from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume


@pytest.mark.parametrize("seed", range(12))
def test_the_field_is_found_whatever_its_padding_and_the_order_of_the_axes(seed):
    random = np.random.default_rng(seed)
    grid = Grid.from_spacing((20, 64, 80), (2.5, 3, 5), random.uniform(-200, 200, 3))
    true = FieldOfView(*np.mean(grid.bounds_mm(), axis=0)[:2], random.uniform(40, 110))
    noise = random.integers(-1024, 100, grid.shape_zyx)
    hu = np.where(true.covers(grid), noise, random.choice([-1024, -1000, 0])).astype(np.int16)
    order = random.permutation(3)
    stored = hu.transpose(order)
    affine = grid.affine[:, [*(2 - order[::-1]), 3]]
    found = FieldOfView.from_volume(Volume(stored, Grid(stored.shape, affine)))
    assert (found.x_mm, found.y_mm) == pytest.approx((true.x_mm, true.y_mm))
    assert found.radius_mm == pytest.approx(true.radius_mm, abs=2)
    assert found.covers(grid)[true.covers(grid)].all()
