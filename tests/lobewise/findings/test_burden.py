import pytest

from lobewise.findings.burden import measure_burden
from lobewise.report.anatomy import LEFT_LOBES, Lobe
from lobewise.segmentation.result import Coverage
from tests.support.chests import DENSE, Chest


def test_each_lung_sums_its_own_lobes():
    chest = Chest()
    chest.paint(chest.lobes == Lobe.LEFT_LOWER, DENSE).ball((-60, 0, 20), 10)
    involved = {Lobe.LEFT_LOWER, Lobe.RIGHT_LOWER}
    lungs, _, left, right = measure_burden(chest.segmentation(), involved)
    assert (left.lesion_percent, left.severity_score, left.ground_glass_ml) == (50, 5, 0)
    assert (right.ground_glass_ml, right.severity_score) == (pytest.approx(4.19, abs=0.05), 1)
    assert left.volume_ml + right.volume_ml == pytest.approx(lungs.volume_ml)
    assert left.mean_hu == pytest.approx(-425, abs=1)

    partial = measure_burden(chest.segmentation(Coverage.PARTIAL), involved).left_lung
    assert (partial.lesion_ml, partial.lesion_percent) == (left.lesion_ml, None)


def test_a_lung_that_is_not_there_is_not_clear():
    chest = Chest()
    chest.lobes[chest.lobes <= max(LEFT_LOBES)] = 0
    left = measure_burden(chest.segmentation(), set()).left_lung
    assert (left.volume_ml, left.lesion_percent, left.severity_score) == (0, None, None)
