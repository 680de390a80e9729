"""Pay for lazy imports, kernel loading and the device's start before the first study does."""

from contextlib import suppress

import numpy as np

from lobewise.analysis import Models, measure
from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lesion, Lobe
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear

SIDE_MM = 50


def warm_up(models: Models) -> None:
    """Measure a small cube of noise with a slab for each lobe and one lesion. Nothing is kept."""
    grid = Grid((SIDE_MM,) * 3, np.eye(4))
    volume = Volume(np.random.default_rng(0).integers(-900, 0, grid.shape_zyx, np.int16), grid)
    with suppress(DeclinedError):  # It has no lungs, so only the first network runs.
        segment(volume, models.networks)
    lobes, lesions = np.zeros((2, *grid.shape_zyx), np.uint8)
    for index, lobe in enumerate(Lobe):
        lobes[5:-5, 5:-5, 5 + 8 * index : 13 + 8 * index] = lobe
    lesions[15:35, 10:40, 10:40] = Lesion.GROUND_GLASS
    lesions[20:30, 20:30, 20:30] = Lesion.CONSOLIDATION
    image = Volume(resample_linear(volume.hu, grid, grid), grid)
    measure(volume, Segmentation(image, lobes, lesions, Coverage.WHOLE), models)
