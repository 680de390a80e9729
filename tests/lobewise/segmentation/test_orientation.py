from collections import Counter
from itertools import islice

import pytest

from lobewise.errors import DeclinedError
from lobewise.segmentation.cavities import find_cavities
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from recipes.segmentation.lung_shape import lung_maps, verdicts
from tests.support.environment import DATA, needs_data


def cavities(phantom, networks, hu, spacing_xyz_mm=None):
    grid = Grid.from_spacing(hu.shape, spacing_xyz_mm or phantom.volume.grid.spacing_xyz_mm)
    volume = Volume(hu, grid)
    return find_cavities(volume, FieldOfView.from_volume(volume), networks)


@pytest.mark.parametrize(
    ("z", "y", "how"),
    [(-1, 1, "upside down"), (1, -1, "back to front"), (-1, -1, "upside down and back to front")],
)
def test_a_chest_that_contradicts_its_header_is_declined(phantom, networks, z, y, how):
    with pytest.raises(DeclinedError, match=f"header's orientation.* lies {how}$"):
        cavities(phantom, networks, phantom.volume.hu[::z, ::y])


def test_a_chest_with_its_axes_exchanged_is_declined(phantom, networks):
    with pytest.raises(DeclinedError, match=r"header's orientation.*axes exchanged"):
        cavities(phantom, networks, phantom.volume.hu.swapaxes(1, 2), (1.3, 1.4, 2.0))


def test_a_heart_on_the_right_gets_a_warning(phantom, networks):
    assert cavities(phantom, networks, phantom.volume.hu).warnings == []
    (warning,) = cavities(phantom, networks, phantom.volume.hu[..., ::-1]).warnings
    assert "heart seems to lie on the right" in warning


@needs_data
def test_each_of_the_48_turns_of_real_lungs_is_told_apart():
    maps = islice(lung_maps(DATA / "lobes" / "luna16"), 3)
    assert Counter(each for lungs in maps for each in verdicts(lungs)) == {
        ("right", "passed"): 3,
        ("mirrored", "warned"): 3,
        ("turned", "declined"): 3 * 46,
    }
