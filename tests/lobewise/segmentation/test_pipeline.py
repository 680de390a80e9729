"""The shipped networks, on a phantom that they never saw and on a real scan."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES, Lobe
from lobewise.segmentation import networks as loading
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Coverage
from lobewise.segmentation.slices import segment_slices
from lobewise.volume.field import FieldOfView
from lobewise.volume.grid import Grid, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.reading import read_volume
from lobewise.volume.resample import resample_mask
from recipes.segmentation.surgery import operate
from tests.support.dicom import head
from tests.support.environment import DATA, needs_data


@pytest.fixture(scope="module")
def found(phantom, networks):
    return segment(phantom.volume, networks)


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def on_grid(segmentation, grid):
    return [
        resample_mask(m, segmentation.image.grid, grid)
        for m in (segmentation.lobes, segmentation.lesions)
    ]


def test_lobes_and_lesions_match_the_phantom(phantom, found):
    lobes, lesions = on_grid(found, phantom.volume.grid)
    assert (found.coverage, found.warnings) == (Coverage.WHOLE, ())
    assert dice(lobes > 0, phantom.lobes > 0) > 0.95
    assert min(dice(lobes == lobe, phantom.lobes == lobe) for lobe in Lobe) > 0.85
    assert dice(lesions > 0, phantom.lesions > 0) > 0.7
    assert not found.lesions[found.lobes == 0].any()
    assert [ndimage.label(found.lobes == lobe)[1] for lobe in Lobe] == [1] * 5


def test_the_order_of_the_voxels_changes_no_side(phantom, found, networks):
    turned = (slice(None, None, -1),) * 3
    volume = Volume(phantom.volume.hu[turned], phantom.volume.grid.crop(turned))
    again = segment(volume, networks)
    assert min(dice(again.lobes == lobe, found.lobes == lobe) for lobe in Lobe) > 0.99


def test_both_precisions_agree_whichever_this_cpu_has(phantom, found, networks, monkeypatch):
    native = networks.lungs.head.weight.dtype
    (other,) = {torch.float32, torch.bfloat16} - {native}
    monkeypatch.setattr(loading, "fast_dtype", lambda device: other)
    others = loading.load_networks(device="cpu")
    assert others.lesions.head.weight.dtype == other
    lobes, lesions = on_grid(segment(phantom.volume, others), found.image.grid)
    assert min(dice(lobes == lobe, found.lobes == lobe) for lobe in Lobe) > 0.98
    assert dice(lesions > 0, found.lesions > 0) > 0.97


def cut(phantom, keep_from, keep_to):
    """The slices that hold the given shares of the lungs' volume, counted from the base."""
    share = np.count_nonzero(phantom.lobes, axis=(1, 2)).cumsum() / np.count_nonzero(phantom.lobes)
    box = (slice(*np.searchsorted(share, (keep_from, keep_to))), slice(None), slice(None))
    return Volume(phantom.volume.hu[box], phantom.volume.grid.crop(box))


@pytest.mark.parametrize(
    ("kept", "coverage", "end"),
    [((0.02, 2), Coverage.SLIVER_MISSING, "base"), ((0, 0.67), Coverage.PARTIAL, "top")],
)
def test_lungs_that_are_cut_off_say_where(phantom, networks, kept, coverage, end):
    result = segment(cut(phantom, *kept), networks)
    assert result.coverage is coverage
    assert f"at the {end}" in result.warnings[0]


def test_a_small_round_field_cuts_the_lungs_and_its_padding_is_no_lung(phantom, networks):
    grid = phantom.volume.grid
    seen = FieldOfView(*np.mean(grid.bounds_mm(), axis=0)[:2], radius_mm=95).covers(grid)
    result = segment(Volume(np.where(seen, phantom.volume.hu, np.int16(-1024)), grid), networks)
    lungs, true = on_grid(result, grid)[0] > 0, phantom.lobes > 0
    assert (true & seen).sum() < 0.75 * true.sum()
    assert result.coverage is Coverage.PARTIAL
    assert "right side and left side" in result.warnings[0]
    assert dice(lungs, true & seen) > 0.92


def test_an_abdomen_and_a_head_are_declined(phantom, networks):
    with pytest.raises(DeclinedError, match="only the lowest"):
        segment(cut(phantom, 0, 0.2), networks)
    with pytest.raises(DeclinedError, match="no lungs"):
        segment(head(), networks)


def test_of_eight_removed_lobes_at_most_one_is_invented_and_each_gets_a_warning(phantom, networks):
    invented = 0
    for seed in range(4):
        scan, true = operate(phantom.volume, phantom.lobes, np.random.default_rng(seed))
        result = segment(scan, networks)
        removed = [lobe for lobe in Lobe if lobe not in true]
        assert all(lobe in result.lobes for lobe in Lobe if lobe not in removed)
        assert all(lobe.key.replace("_", " ") in " ".join(result.warnings) for lobe in removed)
        invented += sum(lobe in result.lobes for lobe in removed)
    assert invented <= 1


def test_lungs_of_an_implausible_size_are_flagged(phantom, networks):
    grid = phantom.volume.grid
    small = Volume(phantom.volume.hu, Grid.from_spacing(grid.shape_zyx, grid.spacing_xyz_mm * 0.55))
    assert any("implausible" in warning for warning in segment(small, networks).warnings)


def test_a_single_slice_gets_sides_and_lesions(phantom, networks):
    z = np.count_nonzero(phantom.lesions, axis=(1, 2)).argmax()
    sides, lesions = segment_slices(phantom.volume.hu[z : z + 1], 1.35, networks)
    assert dice(sides[0] == 1, np.isin(phantom.lobes[z], LEFT_LOBES)) > 0.9
    assert dice(lesions[0] > 0, phantom.lesions[z] > 0) > 0.6


@needs_data
def test_a_real_covid_scan_has_five_lobes_and_no_stomach(networks):
    result = segment(read_volume(DATA / "dicom" / "covid-chest"), networks)
    assert result.coverage is Coverage.WHOLE
    assert min(np.count_nonzero(result.lobes == lobe) for lobe in Lobe) > 150_000
    assert 0.11 < np.count_nonzero(result.lesions) / np.count_nonzero(result.lobes) < 0.14
    # Its gas-filled stomach reaches down to the first slice, at z = -21 mm.
    assert result.image.grid.crop(bounding_box(result.lobes)).bounds_mm()[0][2] > 0
