import numpy as np
import pytest
import torch

from lobewise.report.anatomy import Lobe
from lobewise.segmentation.lobes import read_lobes
from lobewise.segmentation.tasks import RIGHT


def right_lung(lower_lead, whole=True):
    """Thirds of upper, middle and lower lobe. In the last, the upper lobe is the runner-up."""
    logits = torch.zeros(6, 90, 1, 1)
    logits[Lobe.RIGHT_UPPER, :30] = logits[Lobe.RIGHT_MIDDLE, 30:60] = 9
    logits[Lobe.RIGHT_UPPER, 60:], logits[Lobe.RIGHT_LOWER, 60:] = 9, 9 + lower_lead
    side = np.full(logits.shape[1:], RIGHT, np.uint8)
    lobes, certainty = read_lobes(logits, side, side, plain=(RIGHT,) if whole else ())
    return lobes[::30].ravel().tolist(), certainty


def test_a_lobe_that_the_network_is_sure_of_stays():
    lobes, certainty = right_lung(lower_lead=3)
    assert lobes == [3, 4, 5]
    assert certainty == pytest.approx({3: 1, 4: 1, 5: 0.953}, abs=1e-3)


def test_a_hesitant_lobe_goes_to_the_runner_up_and_not_to_its_neighbour():
    lobes, certainty = right_lung(lower_lead=1)
    assert lobes == [3, 4, 3]
    assert Lobe.RIGHT_LOWER not in certainty


def test_a_hesitant_lobe_stays_where_the_scan_may_have_cut_it():
    assert right_lung(lower_lead=1, whole=False)[0] == [3, 4, 5]
