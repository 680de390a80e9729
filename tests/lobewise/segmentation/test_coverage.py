"""Cuts are swept, since a fault once hid between the slice counts that were tried."""

import numpy as np
import pytest

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES
from lobewise.segmentation.cavities import find_cavities
from lobewise.segmentation.coverage import check_coverage
from lobewise.segmentation.result import Coverage
from lobewise.segmentation.tasks import LEFT, RIGHT
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_linear
from recipes.segmentation.cuts import cuts
from tests.support.environment import DATA, needs_data


def verdict(volume, networks):
    try:
        return find_cavities(volume, FieldOfView.from_volume(volume), networks).coverage
    except DeclinedError:
        return Coverage.PARTIAL


def sides_of(phantom):
    lobes = phantom.lobes[::2, ::2, ::2]
    return (np.where(np.isin(lobes, LEFT_LOBES), LEFT, RIGHT) * (lobes > 0)).astype(np.uint8)


def part(axis, kept):
    return tuple(kept if each == axis else slice(None) for each in range(3))


@pytest.mark.parametrize("blank", [0, 7])
def test_at_every_level_from_every_end_a_loss_of_12_percent_is_never_passed(phantom, blank):
    lost, verdicts = map(np.array, zip(*cuts(sides_of(phantom), blank), strict=True))
    assert set(verdicts[lost >= 12]) == {"partial", "declined"}
    assert verdicts[0] == "whole"
    assert "whole" not in verdicts[lost > 1]
    assert "partial" not in verdicts[lost < 1]


def test_one_lung_in_a_whole_chest_is_no_cut(phantom):
    sides = sides_of(phantom)
    for side in (LEFT, RIGHT):
        one = sides * (sides == side)
        assert check_coverage(one, one == 0, Grid.from_spacing(one.shape, 3))[0] is Coverage.WHOLE


def test_no_slice_count_hides_a_cut(phantom, networks):
    """Slices of 2 mm meet the coarse grid of 3 mm in three ways, from either end."""
    volume = phantom.volume
    for kept in (*(slice(n, None) for n in (80, 81, 82)), *(slice(n) for n in (100, 101, 102))):
        box = part(0, kept)
        assert verdict(Volume(volume.hu[box], volume.grid.crop(box)), networks) is Coverage.PARTIAL


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(("padding_hu", "from_end"), [(-1024, False), (0, True)])
def test_a_cut_behind_padding_is_seen_in_any_plane(phantom, networks, axis, padding_hu, from_end):
    along = np.nonzero(phantom.lobes)[axis]
    for share in (0.12, 0.5):
        edge = int(np.quantile(along, 1 - share if from_end else share))
        hu = phantom.volume.hu.copy()
        hu[part(axis, slice(edge, None) if from_end else slice(edge + 1))] = padding_hu
        assert verdict(Volume(hu, phantom.volume.grid), networks) is Coverage.PARTIAL


@pytest.mark.parametrize("padding_hu", [-1024, 0])
def test_padding_around_whole_lungs_is_no_cut(phantom, networks, padding_hu):
    hu = np.pad(phantom.volume.hu, 9, constant_values=padding_hu)
    grid = Grid.from_spacing(hu.shape, phantom.volume.grid.spacing_xyz_mm)
    assert verdict(Volume(hu, grid), networks) is Coverage.WHOLE


@pytest.mark.parametrize("padding_hu", [-1024, 0])
def test_a_slanting_cut_is_seen(phantom, networks, padding_hu):
    z, y, x = np.ogrid[tuple(map(slice, phantom.lobes.shape))]
    height = np.broadcast_to(z + 0.3 * y + 0.2 * x, phantom.lobes.shape)
    gone = height > np.quantile(height[phantom.lobes > 0], 0.85)
    hu = np.where(gone, np.int16(padding_hu), phantom.volume.hu)
    assert verdict(Volume(hu, phantom.volume.grid), networks) is Coverage.PARTIAL


@needs_data
def test_a_real_chest_is_whole_until_it_is_cut_at_any_slice(networks):
    scan = read_volume(DATA / "dicom" / "covid-chest")
    coarser = scan.grid.crop((slice(None), slice(None, None, 3), slice(None, None, 3)))
    hu = resample_linear(scan.hu, scan.grid, coarser)
    for first, expected in [
        *((n, Coverage.WHOLE) for n in range(3)),
        *((n, Coverage.PARTIAL) for n in range(66, 78)),  # every phase of 1.25 mm against 3 mm
    ]:
        box = part(0, slice(first, None))
        assert verdict(Volume(hu[box], coarser.crop(box)), networks) is expected, first
