import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lobewise.volume.grid import Grid, bounding_box
from lobewise.volume.resample import resample_averaged, resample_linear, resample_mask

SEEDS = range(25)


def any_grid(random) -> Grid:
    """Oblique, sheared, perhaps mirrored, and near the origin."""
    shape = random.integers(1, 14, 3)
    affine = np.eye(4)
    axes = (
        Rotation.random(rng=random).as_matrix()
        * random.uniform(0.5, 3, 3)
        * random.choice([-1, 1], 3)
    )
    affine[:3, :3] = axes @ (np.eye(3) + np.triu(random.uniform(-0.3, 0.3, (3, 3)), 1))
    affine[:3, 3] = random.normal(0, 2, 3) - affine[:3, :3] @ shape[::-1] / 2
    return Grid(tuple(shape), affine)


def centres_mm(grid: Grid):
    return grid.to_patient(np.indices(grid.shape_zyx).T[..., ::-1]).swapaxes(0, 2)


def parallel_to(grid: Grid, random) -> Grid:
    shape = tuple(random.integers(1, 14, 3))
    steps = random.uniform(0.4, 3, 3) * random.choice([-1, 1], 3)
    origin = (np.array(grid.shape_zyx[::-1]) - steps * shape[::-1]) / 2 + random.normal(0, 1, 3)
    return Grid(shape, grid.affine @ Grid.from_spacing(shape, steps, origin).affine)


@pytest.mark.parametrize("seed", SEEDS)
def test_averaging_is_the_same_on_parallel_and_barely_turned_grids(seed):
    random = np.random.default_rng(seed)
    source = any_grid(random)
    target, values = parallel_to(source, random), random.normal(0, 300, source.shape_zyx)
    turned = Grid(target.shape_zyx, target.affine + np.pad(np.full((3, 3), 1e-7), (0, 1)))
    exact, general = (resample_averaged(values, source, grid) for grid in (target, turned))
    np.testing.assert_allclose(exact, general, atol=0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_resampling_equals_scipy_inside_the_source_and_fills_outside(seed):
    random = np.random.default_rng(seed)
    source = any_grid(random)
    target = parallel_to(source, random) if seed % 2 else any_grid(random)
    values = random.integers(1, 200, source.shape_zyx).astype(np.uint8)
    index = np.moveaxis(source.to_index(centres_mm(target))[..., ::-1], -1, 0)
    inside = np.all(
        [np.abs(i - (n - 1) / 2) <= n / 2 for i, n in zip(index, values.shape, strict=True)], 0
    )

    linear = ndimage.map_coordinates(values.astype(float), index, order=1, mode="nearest")
    nearest = ndimage.map_coordinates(values, index, order=0, mode="nearest")
    for fill in (-5, np.nan):
        found = resample_linear(values.astype(np.int16), source, target, fill)
        np.testing.assert_allclose(found, np.where(inside, linear, fill), atol=1e-3)
    np.testing.assert_array_equal(resample_mask(values, source, target), nearest * inside)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cropped_grid_keeps_its_voxels_in_place_and_within_bounds(seed):
    random = np.random.default_rng(seed)
    grid = any_grid(random)
    box = tuple(slice(random.integers(n), None, random.integers(1, 3)) for n in grid.shape_zyx)
    np.testing.assert_allclose(centres_mm(grid.crop(box)), centres_mm(grid)[box], atol=1e-9)
    low, high = grid.bounds_mm()
    assert ((centres_mm(grid) > low) & (centres_mm(grid) < high)).all()


def test_averaging_does_not_alias_thin_slices():
    thin = Grid.from_spacing((30, 4, 4), (1, 1, 1))
    stripes = np.zeros(thin.shape_zyx, np.int16)
    stripes[1::3] = 300
    thick = Grid.from_bounds(*thin.bounds_mm(), (1, 1, 3))
    np.testing.assert_allclose(resample_linear(stripes, thin, thick), 300)
    np.testing.assert_allclose(resample_averaged(stripes, thin, thick), 100, atol=1e-3)


def test_a_bounding_box_stays_within_the_array():
    mask = np.zeros((5, 6, 7), np.uint8)
    mask[0, 3, 6] = mask[1, 3, 4] = 1
    assert bounding_box(mask, margin=1) == (slice(0, 3), slice(2, 5), slice(3, 7))
