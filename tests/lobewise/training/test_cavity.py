from functools import partial

import numpy as np
import pytest
import torch

from lobewise.training.cavity import add_free_air, add_pleural_fluid, fill_lung, lobar_region

SPACING = (3.0, 3.0, 3.0)
FAT_HU = -100


def ball(seed):
    """A round lung in fat, with the partial volume of a real border."""
    torch.manual_seed(seed)
    radius = torch.from_numpy(np.linalg.norm(np.indices((48,) * 3) - 23.5, axis=0)).float()
    share = (18.5 - radius).clamp(0, 1)[None, None]
    return FAT_HU + share * (-850 - FAT_HU), share > 0.5, np.random.default_rng(seed)


@pytest.mark.parametrize("seed", range(8))
def test_filled_lung_ends_where_the_lung_did(seed):
    hu, lung, random = ball(seed)
    filled = fill_lung(hu, lung, torch.ones_like(hu), SPACING, random)
    level_hu = filled[lung].median()
    assert level_hu > -80
    assert filled[~lung].min() > -200
    assert filled[hu == FAT_HU].max() < FAT_HU + 0.1 * (level_hu - FAT_HU) + 5


@pytest.mark.parametrize("seed", range(20))
def test_every_kind_of_region_holds_some_lung(seed):
    _, lung, random = ball(seed)
    assert lobar_region(lung, SPACING, random)[lung].mean() > 0.01


@pytest.mark.parametrize(
    ("add", "low_hu", "high_hu", "behind"),
    [(partial(add_pleural_fluid, level_hu=5), -60, 30, True), (add_free_air, -1010, -950, False)],
)
def test_fluid_sinks_and_air_rises_within_the_cavity(add, low_hu, high_hu, behind):
    rows = []
    for seed in range(8):
        hu, lung, random = ball(seed)
        changed, region = add(hu, lung, spacing=SPACING, random=random)
        assert not (region & ~lung).any()
        assert low_hu < changed[region & (hu == -850)].median() < high_hu
        rows.append(region.nonzero()[:, 3].float().mean())
    assert (np.mean(rows) > 23.5) == behind
