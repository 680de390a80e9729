"""Scan the phantom."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from lobewise.phantom.body import Body, make_body
from lobewise.phantom.lungs import fissure_distance, grow_trees, label_lobes, spread_pneumonia
from lobewise.phantom.shapes import Array, Field, Tubes, smooth_noise, tube_distance
from lobewise.report.anatomy import Lesion
from lobewise.volume.grid import AIR_HU, Grid, Mask
from lobewise.volume.model import Volume

_LOW_MM, _HIGH_MM = (-184.0, -136.0, -198.0), (184.0, 160.0, 122.0)


@dataclass(frozen=True, eq=False)
class Phantom:
    """A scan with its true masks, on the same grid."""

    volume: Volume
    lobes: Mask
    lesions: Mask


def make_phantom(
    seed: int = 0,
    spacing_xyz_mm: tuple[float, float, float] = (1.4, 1.3, 2.0),
    burden: float = 1.0,
    noise_hu: float = 14.0,
) -> Phantom:
    """A chest with pneumonia. One seed gives one patient, whatever the spacing.

    `burden` scales the lesions' volume: 0 leaves the lungs clear, and 1 fills about a tenth.
    """
    rng = np.random.default_rng(seed)
    grid = Grid.from_bounds(_LOW_MM, _HIGH_MM, spacing_xyz_mm)
    xs, ys, zs = (
        (grid.affine[axis, 3] + np.arange(size) * spacing_xyz_mm[axis]).astype(np.float32)
        for axis, size in enumerate(grid.shape_zyx[::-1])
    )
    pixel_mm, thickness_mm = max(spacing_xyz_mm[:2]), spacing_xyz_mm[2]
    scanner = _Scanner(make_body(), rng, burden, xs, ys, blur_mm=max(1.25 * pixel_mm, 1.2))
    # A thick slice is the mean of thin ones.
    layers = math.ceil(thickness_mm / (1.25 * scanner.blur_mm))
    offsets = ((np.arange(layers) + 0.5) / layers - 0.5) * thickness_mm
    hu = np.empty(grid.shape_zyx, np.int16)
    lobes, lesions = np.empty((2, *grid.shape_zyx), np.uint8)
    for k, z in enumerate(zs.tolist()):
        planes = [scanner.scan(z + offset) for offset in offsets.tolist()]
        image = sum(plane[0] for plane in planes) / layers
        image = gaussian_filter(image + 1.6 * noise_hu * rng.standard_normal(hu[k].shape, "f"), 0.5)
        hu[k] = np.maximum(np.rint(image), AIR_HU)
        _, lobes[k], lesions[k] = planes[layers // 2] if layers % 2 else scanner.scan(z)
    return Phantom(Volume(hu, grid), lobes, lesions)


class _Scanner:
    """Paints one axial plane at a time, from the outside in."""

    def __init__(
        self,
        body: Body,
        rng: np.random.Generator,
        burden: float,
        xs: Array,
        ys: Array,
        blur_mm: float,
    ) -> None:
        self.body, self.xs, self.ys, self.blur_mm = body, xs, ys, blur_mm
        vessels, bronchi = grow_trees(body, rng)
        self.vessels = self._keeping_volume(vessels)
        self.airways = np.vstack([body.airways, bronchi])
        self.fine = Field(smooth_noise(rng, (61, 61, 61), 0.8), step_mm=1.3)
        self.coarse = Field(smooth_noise(rng, (53, 53, 53), 1.3), step_mm=2.9)
        self.opacity, self.consolidation = spread_pneumonia(rng, burden)
        self.room = self._table()

    def scan(self, z: float) -> tuple[Array, Mask, Mask]:
        """HU, lobes and lesions."""
        body, xs = self.body, self.xs

        def at(field: Field) -> Array:
            return field.plane(xs, self.ys, z)

        def near(tubes: Tubes) -> Array:
            return tube_distance(tubes, xs, self.ys, z, self.blur_mm + 1.5)

        fine, coarse, lungs = at(self.fine), at(self.coarse), at(body.lungs)
        hu = self.room.copy()
        self._paint(hu, at(body.skin), at(body.soft_tissue_hu) + 4 * coarse)
        bones = np.minimum(at(body.bones), near(body.ribs))
        self._paint(hu, bones, 720)
        self._paint(hu, bones + 1.8, 210 + 35 * fine)
        self._paint(hu, at(body.gut_gas), -990)
        airways = near(self.airways)
        lobes = lesions = np.zeros(hu.shape, np.uint8)
        if lungs.min() < self.blur_mm:
            fissures = (at(body.oblique_fissures), at(body.horizontal_fissure), xs)
            opacity, core = at(self.opacity) + 0.7 * fine, at(self.consolidation) + 0.9 * fine
            lung_hu = self._parenchyma(fine, coarse, opacity, core)
            to_fissure = fissure_distance(*fissures)
            sheet = np.maximum(1 - to_fissure / self.blur_mm, 0) * (0.17 / self.blur_mm)
            lung_hu += (40 - lung_hu) * sheet
            self._paint(lung_hu, near(self.vessels) + np.maximum(2.5 - to_fissure, 0), 40)
            self._paint(lung_hu, airways - 0.8, np.maximum(lung_hu, -120))
            self._paint(hu, lungs, lung_hu)
            lobes = label_lobes(lungs, *fissures)
            kind = np.where(core < 0, Lesion.CONSOLIDATION, Lesion.GROUND_GLASS)
            lesions = (kind * ((opacity < 0) & (lobes > 0))).astype(np.uint8)
        self._paint(hu, airways, -985)
        return hu, lobes, lesions

    def _parenchyma(self, fine: Array, coarse: Array, opacity: Array, core: Array) -> Array:
        hu = -862 + 0.22 * self.ys[:, None] + 13 * fine + 6 * coarse  # denser towards the back
        septa = np.exp(-((coarse / 0.22) ** 2))  # crazy paving
        depth = np.clip(-opacity, 0, 10)
        glass = -600 + 11 * depth + 42 * fine + 24 * coarse + (40 + 9 * depth) * septa
        hu += (glass - hu) * np.clip(0.5 - opacity / 4, 0, 1)
        return hu + (15 + 22 * fine - hu) * np.clip(0.6 - core / 5, 0, 1)

    def _paint(self, hu: Array, distance_mm: Array, value: Array | float) -> None:
        hu += (value - hu) * np.clip(0.5 - distance_mm / self.blur_mm, 0, 1)

    def _keeping_volume(self, tubes: Tubes) -> Tubes:
        """Radii at which a blurred vessel thinner than a pixel still holds its true volume."""
        radii = tubes[:, 3::4]
        faded = np.cbrt(3 * radii**2 * self.blur_mm) - self.blur_mm / 2
        tubes[:, 3::4] = np.where(radii < 0.58 * self.blur_mm, faded, radii)
        return tubes

    def _table(self) -> Array:
        """Air, and a foam table in a hard shell."""
        xs, ys = self.xs, self.ys[:, None]
        hu = np.full((ys.size, xs.size), -1000, np.float32)
        table = np.maximum(np.abs(ys - 146 + 0.0007 * xs**2) - 9, np.abs(xs) - 172)
        self._paint(hu, table, 150)
        self._paint(hu, table + 2, -920)
        return hu
