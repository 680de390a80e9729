"""Chests of plain geometry on the 1 mm grid, whose findings can be worked out by hand."""

import numpy as np

from lobewise.report.anatomy import Lesion, Lobe, Pleura
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear, resample_mask

GLASS, DENSE = Lesion.GROUND_GLASS, Lesion.CONSOLIDATION
LUNG_HU, TISSUE_HU = -850, 40
LESION_HU = {GLASS: -550, DENSE: 0}
PLEURA_HU = {Pleura.FLUID: 10, Pleura.AIR: -1000}
RADIUS_MM = 100


class Chest:
    """Lungs that fill a cylinder around the z axis, but for a mediastinum of 24 mm."""

    def __init__(self):
        self.grid = Grid.from_spacing((91, 241, 241), 1.0, (-120, -120, 0))
        self.z, self.y, self.x = np.ogrid[0:91, -120:121, -120:121]
        self.radius = np.hypot(self.x, self.y)
        lung = (self.radius <= RADIUS_MM) & (abs(self.x) > 12) & (self.z >= 5) & (self.z < 85)
        left = np.where(self.z >= 45, Lobe.LEFT_UPPER, Lobe.LEFT_LOWER)
        right = np.select(
            [self.z >= 60, self.z >= 35], [Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE], Lobe.RIGHT_LOWER
        )
        self.lobes = lung * np.where(self.x > 0, left, right).astype(np.uint8)
        self.lesions = np.zeros_like(self.lobes)
        self.hu = np.full(lung.shape, -1000, np.float32)
        self.hu[:, self.radius[0] <= 115] = TISSUE_HU
        self.hu[lung] = LUNG_HU
        self.pleura = None

    def fill(self, region=False, kind=Pleura.FLUID):
        """Put fluid or free air in the place of lung. With no region, the pleura is found dry."""
        inside = region & (self.lobes != 0)
        self.pleura = np.zeros_like(self.lobes) if self.pleura is None else self.pleura
        self.pleura[inside], self.hu[inside] = kind, PLEURA_HU[kind]
        self.lobes[inside] = self.lesions[inside] = 0
        return self

    def paint(self, region, kind=GLASS, hu=None):
        inside = region & (self.lobes != 0)
        self.lesions[inside] = kind
        self.hu[inside] = LESION_HU[kind] if hu is None else hu
        return self

    def ball(self, centre_mm, radius_mm, kind=GLASS):
        x, y, z = centre_mm
        across = (self.x - x) ** 2 + (self.y - y) ** 2
        return self.paint(across <= radius_mm**2 - (self.z - z) ** 2, kind)

    def add_noise(self, deviation_hu):
        self.hu += deviation_hu * np.random.default_rng(0).standard_normal(self.hu.shape, "f")
        return self

    def segmentation(self, coverage=Coverage.WHOLE):
        left = None if self.pleura is None else (self.pleura != 0) & (self.x > 0)
        image = Volume(self.hu, self.grid)
        return Segmentation(image, self.lobes, self.lesions, coverage, (), self.pleura, left)


def true_segmentation(phantom, coverage=Coverage.WHOLE):
    """A phantom's own masks, as the networks would hand them over."""
    source = phantom.volume.grid
    grid = Grid.from_bounds(*source.crop(bounding_box(phantom.lobes, 4)).bounds_mm(), 1.0)
    lobes, lesions = (resample_mask(m, source, grid) for m in (phantom.lobes, phantom.lesions))
    image = Volume(resample_linear(phantom.volume.hu, source, grid), grid)
    return Segmentation(image, lobes, lesions, coverage)
