import numpy as np
import pytest
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.findings.correction import apply_drawing, replace_lesions
from lobewise.findings.lesions import drop_lesions, split_pieces
from lobewise.report.anatomy import Lobe
from lobewise.volume.grid import Grid
from lobewise.volume.masks import Drawing
from lobewise.volume.resample import resample_mask
from tests.support.chests import DENSE, GLASS, Chest


@pytest.fixture
def chest():
    return Chest().ball((60, 0, 60), 14).ball((60, 0, 60), 6, DENSE).ball((-60, 0, 20), 8)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_are_the_connected_components_by_size(seed):
    mask = np.pad(np.random.default_rng(seed).random((9, 12, 15)) < 0.25, [(2, 1), (0, 3), (4, 0)])
    labels, _ = ndimage.label(mask)
    sizes = sorted(np.bincount(labels.ravel())[1:], reverse=True)
    pieces = split_pieces(mask, 3)
    assert [piece.inside.sum() for piece in pieces] == [size for size in sizes if size >= 3]
    for piece in pieces:
        assert len(set(labels[tuple(piece.indices_zyx().T)]) - {0}) == 1


def test_dropping_a_lesion_takes_both_its_classes_and_nothing_else(chest):
    kept = drop_lesions(chest.lesions, chest.grid, [(60, 10, 60)])
    assert np.array_equal(kept, chest.lesions * (chest.x < 0))


@pytest.mark.parametrize("point_mm", [(0, 0, 40), (60, 0, -31), (1e30, 0, 0), (np.nan, 0, 0)])
def test_a_point_on_no_lesion_is_declined(chest, point_mm):
    with pytest.raises(DeclinedError, match="no lesion"):
        drop_lesions(chest.lesions, chest.grid, [point_mm])


def test_a_mask_on_a_thick_mirrored_grid_lands_on_the_same_anatomy(chest):
    grid = Grid.from_spacing((31, 300, 300), (-0.8, 0.8, 3), (120, -120, 0))
    mask = resample_mask(chest.lesions, chest.grid, grid)
    corrected = replace_lesions(Chest().segmentation(), mask, grid)
    for kind in (GLASS, DENSE):
        ours, theirs = corrected.lesions == kind, chest.lesions == kind
        assert 2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()) > 0.85
    assert corrected.warnings == ()


def test_consolidation_that_the_lung_mask_missed_joins_the_nearest_lobe(chest):
    mask = chest.lesions.copy()
    missed = mask == DENSE
    chest.lobes[missed] = chest.lesions[missed] = 0
    corrected = replace_lesions(chest.segmentation(), mask, chest.grid)
    assert np.array_equal(corrected.lesions, mask)
    assert (corrected.lobes[missed] == Lobe.LEFT_UPPER).all()
    assert not chest.lobes[missed].any()


def test_a_binary_mask_does_not_erase_consolidation(chest):
    corrected = apply_drawing(chest.segmentation(), Drawing(chest.lesions.clip(0, 1), chest.grid))
    assert np.array_equal(corrected.lesions, chest.lesions)
    assert "one label" in corrected.warnings[0]


def test_an_empty_mask_clears_the_lungs(chest):
    corrected = replace_lesions(chest.segmentation(), 0 * chest.lesions, chest.grid)
    assert not corrected.lesions.any()


@pytest.mark.parametrize("radius_mm", [4, 14])
def test_a_mask_of_another_scan_is_declined(radius_mm):
    chest = Chest().ball((60, 0, 60), radius_mm)
    elsewhere = Grid.from_spacing(chest.grid.shape_zyx, 1.0, (-120, -120, 400))
    with pytest.raises(DeclinedError, match="outside the lungs"):
        replace_lesions(chest.segmentation(), chest.lesions, elsewhere)
