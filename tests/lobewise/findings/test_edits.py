from dataclasses import replace

import numpy as np
import pytest

from lobewise.errors import DeclinedError
from lobewise.findings.correction import apply_drawing, carry_over, revert_cleared_lung
from lobewise.findings.edits import Edits, apply_edits
from lobewise.findings.hull import MARGIN
from lobewise.report.anatomy import Lobe, Pleura
from lobewise.volume.masks import Drawing
from tests.support.chests import DENSE, GLASS, RADIUS_MM, Chest


def brush(label, *points_mm, radius_mm=10, **more):
    return {"tool": "brush", "label": label, "points_mm": points_mm, "radius_mm": radius_mm} | more


def edited(segmentation, *edits):
    return apply_edits(segmentation, Edits(edits=edits).edits)


def ball(chest, centre_mm, radius_mm=10):
    x, y, z = centre_mm
    return (chest.x - x) ** 2 + (chest.y - y) ** 2 + (chest.z - z) ** 2 <= radius_mm**2


@pytest.fixture
def chest():
    return Chest().ball((60, 0, 60), 14).ball((-60, 0, 20), 8, DENSE).fill()


@pytest.mark.parametrize("centre_mm", [(-40, 40, 50), (98, 0, 30), (15, 0, 2), (-120, 120, 90)])
def test_the_brush_is_a_ball_that_keeps_to_the_lungs(chest, centre_mm):
    after = edited(chest.segmentation(), brush("consolidation", centre_mm))
    under = ball(chest, centre_mm) & (chest.lobes != 0)
    assert np.array_equal(after.lesions, np.where(under, DENSE, chest.lesions))
    assert np.array_equal(after.lobes, chest.lobes)


def test_a_range_of_hu_and_relabelling_each_spare_the_healthy_lung(chest):
    under = ball(chest, (70, 0, 60)) & (chest.lesions != 0)
    for limit in ({"hu": (-600, -500)}, {"reach": "findings"}):
        after = edited(chest.segmentation(), brush("consolidation", (70, 0, 60), **limit))
        assert np.array_equal(after.lesions, np.where(under, DENSE, chest.lesions))


def test_past_the_outline_the_brush_stops_near_the_lungs_and_erasing_gives_that_back(chest):
    found, point = chest.segmentation(), (105, 0, 25)
    after = edited(found, brush("consolidation", point, radius_mm=15, reach="chest"))
    added = (after.lobes != 0) & (chest.lobes == 0)
    assert set(after.lobes[added]) == {Lobe.LEFT_LOWER}
    assert chest.x.ravel()[added.any(axis=(0, 1))].max() == RADIUS_MM + MARGIN
    erased = revert_cleared_lung(found, after, edited(after, brush("clear", point, radius_mm=15)))
    assert np.array_equal(erased.lobes, chest.lobes)


def test_fluid_takes_the_place_of_lung_on_its_side_and_gives_it_up_again(chest):
    left, right = (60, 0, 60), (-60, 60, 20)
    wet = edited(chest.segmentation(), brush("fluid", left), brush("fluid", right))
    under = ball(chest, left) | ball(chest, right)
    assert np.array_equal(wet.pleura == Pleura.FLUID, under)
    assert np.array_equal(wet.pleura_left, ball(chest, left))
    assert not (wet.lobes | wet.lesions)[under].any()
    after = edited(wet, brush("ground_glass", left), brush("clear", right))
    assert not after.pleura.any()
    assert np.array_equal(after.lesions, chest.lesions)
    assert np.array_equal(after.lobes, chest.lobes * ~ball(chest, right))
    with pytest.raises(DeclinedError, match="not looked for"):
        edited(Chest().segmentation(), brush("fluid", left))


def test_a_lobe_takes_from_its_own_lung_alone(chest):
    after = edited(chest.segmentation(), brush("right_middle", (-5, 0, 30), radius_mm=25))
    under = ball(chest, (-5, 0, 30), 25) & (chest.lobes != 0) & (chest.x < 0)
    assert np.array_equal(after.lobes, np.where(under, Lobe.RIGHT_MIDDLE, chest.lobes))


def test_a_resected_lobe_goes_to_its_neighbours_and_stays_so_when_the_networks_run_again(chest):
    guess = "The right middle lobe has no clear border. It may be resected or collapsed."
    found = replace(chest.segmentation(), warnings=(guess,))
    after = edited(found, {"tool": "resect", "lobe": "right_middle"})
    assert list(after.lobes[[38, 56], 120, 60]) == [Lobe.RIGHT_LOWER, Lobe.RIGHT_UPPER]
    assert np.array_equal(after.lobes != 0, chest.lobes != 0)
    redrawn = replace(found, lobes=np.roll(chest.lobes, 2, axis=0))
    for each in (after, carry_over(redrawn, found, after)):
        assert each.warnings == ("A reader marked the right middle lobe as resected.",)
        assert Lobe.RIGHT_MIDDLE not in each.lobes
    assert edited(after, brush("right_middle", (-60, 0, 45))).warnings == ()
    lobes = [{"tool": "resect", "lobe": key} for key in ("left_upper", "left_lower")]
    assert np.array_equal(edited(found, *lobes).lesions, chest.lesions * (chest.x < 0))


def test_a_readers_label_outlasts_new_networks_and_a_mask_of_one_label(chest):
    found = chest.segmentation()
    after = edited(found, {"tool": "lesion", "label": "ground_glass", "point_mm": (-60, 0, 20)})
    expected = GLASS * (chest.lesions != 0)
    redrawn = replace(found, lobes=np.roll(chest.lobes, 1, axis=1))
    assert np.array_equal(carry_over(redrawn, found, after).lesions, expected)
    outline = Drawing(chest.lesions.clip(0, 1), chest.grid)
    assert np.array_equal(apply_drawing(after, outline, found.lesions).lesions, expected)
    assert np.array_equal(apply_drawing(found, outline._replace(named=True)).lesions, expected)
