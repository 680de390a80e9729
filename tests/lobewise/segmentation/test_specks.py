import numpy as np
import pytest

from lobewise.segmentation.specks import drop_specks
from lobewise.volume.grid import Grid


@pytest.mark.parametrize("slices", range(1, 8))
@pytest.mark.parametrize("chance", [0.6, 0.85, 0.95])
def test_a_lesion_stays_if_it_is_sure_and_more_than_a_film_on_the_diaphragm(slices, chance):
    lung, lesion = np.zeros((2, 20, 50, 50), np.float32)
    lung[4:] = 1
    lesion[4 : 4 + slices, 10:40, 10:40] = chance
    drop_specks(lesion, lung, Grid.from_spacing(lung.shape, (1.25, 1.25, 2.5)))
    assert lesion.any() == (slices > 2 and chance > 0.9)
