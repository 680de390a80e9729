"""Find both pleural cavities in the whole scan, and say coarsely what fills them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.segmentation import tasks
from lobewise.segmentation.coverage import WALL_HU, Flags, check_coverage
from lobewise.segmentation.networks import Networks, predict
from lobewise.segmentation.orientation import check_orientation
from lobewise.segmentation.pieces import MIN_LUNG_ML, keep_lungs
from lobewise.segmentation.result import Coverage
from lobewise.segmentation.tasks import AIR, FLUID, LEFT, LUNG, LUNGS, RIGHT
from lobewise.volume.field import FieldOfView, scanned_bounds, zero_padding
from lobewise.volume.grid import AIR_HU, Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_averaged

Field = NDArray[np.float32]

MARGIN_MM = 18
AIRLESS_HU = -300
# Simulated dense lung outnumbers real fluid in training, so the network leans towards lung.
FLUID_ODDS = 20
# A piece counts if the network is this sure of this much of it.
SURE = 0.9
MIN_SURE_ML = {FLUID: 5, AIR: 15}
MIN_AIRLESS_ML = 10  # The lesion network finds smaller ones, and tells them from vessels.


@dataclass(frozen=True, eq=False)
class Cavities:
    """On a coarse grid around the chest. `lung`, `fluid` and `air` are chances.

    `airless` marks the large stretches of lung that are as dense as tissue.
    """

    grid: Grid
    sides: Mask
    lung: Field
    fluid: Field
    air: Field
    airless: Flags
    coverage: Coverage
    warnings: list[str]

    def obscured_share(self, side: int) -> float:
        """How much of one cavity shows no fissures, because it holds no aerated lung."""
        inside = self.sides == side
        obscured = self.airless | (self.fluid + self.air > 0.5)
        return float(obscured[inside].mean()) if inside.any() else 0.0


def find_cavities(volume: Volume, field: FieldOfView, networks: Networks) -> Cavities:
    """Declines a scan without lungs, and one whose anatomy contradicts its header."""
    grid = _grid_within(*scanned_bounds(volume))
    hu = resample_averaged(volume.hu, volume.grid, grid)
    scanned = field.covers(grid) & ~zero_padding(hu)
    hu[~scanned] = AIR_HU
    logits = predict(networks.lungs, tasks.chest_windows(networks.batch(hu)))[0]
    chance = logits.float().softmax(0).cpu().numpy()
    left, right = (chance[side::2].sum(0) for side in (LEFT, RIGHT))
    side = np.where(left > right, np.uint8(LEFT), np.uint8(RIGHT))
    # Where the field cuts the chest wall away, the padding beyond it passes for lung.
    sides = keep_lungs(side * (left + right > 0.5) * scanned, grid)
    if np.count_nonzero(sides[hu < AIRLESS_HU]) * grid.voxel_ml < MIN_LUNG_ML:
        raise DeclinedError("no lungs were found in the scan")
    coverage, warnings = check_coverage(sides, hu > WALL_HU, grid)
    if coverage is not Coverage.PARTIAL:
        warnings += check_orientation(sides)

    box = bounding_box(sides, margin=round(MARGIN_MM / LUNGS.spacing_xyz_mm[0]))
    grid, sides, hu = grid.crop(box), sides[box], hu[box]
    lung, fluid, air = (chance[c + LEFT][box] + chance[c + RIGHT][box] for c in (LUNG, FLUID, AIR))
    either = lung + fluid
    fluid = either * FLUID_ODDS * fluid / (FLUID_ODDS * fluid + lung + 1e-6)
    lung = either - fluid
    for content, doubtful in ((FLUID, fluid), (AIR, air)):
        untrusted = doubtful * ~_trusted(doubtful, sides, MIN_SURE_ML[content] / grid.voxel_ml)
        lung += untrusted
        doubtful -= untrusted
    airless = _airless(hu, lung, sides, grid)
    return Cavities(grid, sides, lung, fluid, air, airless, coverage, warnings)


def _grid_within(low_mm: NDArray[np.float64], high_mm: NDArray[np.float64]) -> Grid:
    """No voxel may reach past the scan, or the air that fills it would hide a cut."""
    spacing = np.array(LUNGS.spacing_xyz_mm)
    spare = np.where(high_mm - low_mm > spacing, (high_mm - low_mm) % spacing, 0)
    return Grid.from_bounds(low_mm + spare / 2, high_mm - spare / 2, spacing)


def _trusted(chance: Field, sides: Mask, least_voxels: float) -> Flags:
    """In and around the pieces that are beyond doubt."""
    pieces, count = ndimage.label((chance > 0.3) & (sides > 0))
    kept = np.bincount(pieces[chance > SURE], minlength=count + 1) >= least_voxels
    kept[0] = False
    return ndimage.maximum_filter(kept[pieces], 3) if kept.any() else kept[pieces]


def _airless(hu: Field, lung: Field, sides: Mask, grid: Grid) -> Flags:
    """Dense lung with a thick core. The wall's rim and the vessels have none."""
    inside = (lung > 0.5) & (sides > 0)
    # Smoothed within the lung, so that open bronchi count with what surrounds them.
    dense = inside & (ndimage.uniform_filter((hu - AIRLESS_HU) * inside, 3) > 0)
    if not (core := ndimage.binary_opening(dense & (lung > SURE))).any():
        return core
    pieces, _ = ndimage.label(core)
    large = np.bincount(pieces.ravel()) * grid.voxel_ml >= MIN_AIRLESS_ML
    return ndimage.binary_dilation(core & large[pieces], iterations=6, mask=dense)
