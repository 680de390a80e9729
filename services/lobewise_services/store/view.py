"""The chest as the browser shows it: the analysis grid, stored so that any slice is a cheap read.

A voxel is 16 bits: 11 of Hounsfield units above air, then 3 of lobe, then 2 of lesion class.
Pleural fluid lies outside the lobes, so it is 6 in the lobe's bits.
"""

import json
import zlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import FLUID, Pleura
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import AIR_HU, Grid, Mask

FORMAT_VERSION = 1
LOBE_SHIFT = 11
LESION_SHIFT = 14
_VOXELS = "voxels.npy"
_GEOMETRY = "view.json"


class Plane(StrEnum):
    AXIAL = "axial"
    CORONAL = "coronal"
    SAGITTAL = "sagittal"


def hu_bits(hu: NDArray[Any]) -> NDArray[np.uint16]:
    return np.asarray(np.rint(np.clip(hu, AIR_HU, AIR_HU + 2**LOBE_SHIFT - 1)) - AIR_HU, "<u2")


def save_view(folder: Path, segmentation: Segmentation) -> None:
    """Store what the viewer needs. The geometry goes last, so a view that has one is whole."""
    image = segmentation.image
    voxels = np.empty(image.hu.shape, "<u2")
    for z, hu in enumerate(image.hu):
        voxels[z] = hu_bits(hu)
        voxels[z] |= segmentation.lobes[z].astype(np.uint16) << LOBE_SHIFT
        voxels[z] |= segmentation.lesions[z].astype(np.uint16) << LESION_SHIFT
        if segmentation.pleura is not None:
            voxels[z][segmentation.pleura[z] == Pleura.FLUID.value] |= FLUID << LOBE_SHIFT
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / _VOXELS, voxels)
    geometry = {
        "format_version": FORMAT_VERSION,
        "affine": image.grid.affine.tolist(),
        "coverage": segmentation.coverage,
        "warnings": segmentation.warnings,
        "crc32": zlib.crc32(voxels.data),
    }
    (folder / _GEOMETRY).write_text(json.dumps(geometry))


@dataclass(frozen=True, eq=False)
class View:
    """`name` is that of the analysis, whose folder holds the view's."""

    name: str
    voxels: NDArray[np.uint16]
    grid: Grid
    coverage: Coverage
    warnings: tuple[str, ...]

    @classmethod
    def from_folder(cls, folder: Path, check: bool = False) -> Self:
        """A view is not flushed, so a power cut can damage it. `check` one that gets measured."""
        geometry = json.loads((folder / _GEOMETRY).read_text())
        voxels = np.load(folder / _VOXELS, mmap_mode="r")
        if check and zlib.crc32(voxels.data) != geometry["crc32"]:
            raise ValueError("the view is damaged")
        grid = Grid(voxels.shape, np.array(geometry["affine"]))
        coverage, warnings = Coverage(geometry["coverage"]), tuple(geometry["warnings"])
        return cls(folder.parent.name, voxels, grid, coverage, warnings)

    def slice(self, plane: Plane, index: int) -> NDArray[np.uint16]:
        """One slice as radiologists hang it: head or front up, the right or the front at left."""
        axis = list(Plane).index(plane)
        if not 0 <= index < self.voxels.shape[axis]:
            raise DeclinedError(f"there are only {self.voxels.shape[axis]} {plane} slices")
        picture = np.moveaxis(self.voxels, axis, 0)[index]
        return np.ascontiguousarray(picture if plane is Plane.AXIAL else picture[::-1])

    def hu(self) -> NDArray[np.int16]:
        return np.asarray(self.voxels % 2**LOBE_SHIFT).view(np.int16) + np.int16(AIR_HU)

    def masks(self) -> tuple[Mask, Mask, Mask]:
        """The lobes, the lesions and the pleura, which has its fluid only."""
        fluid = np.asarray((self.voxels % 2**LESION_SHIFT) >> LOBE_SHIFT) == FLUID
        return self.lobes(), self.lesions(), fluid * np.uint8(Pleura.FLUID)

    def lobes(self) -> Mask:
        labels = np.asarray((self.voxels % 2**LESION_SHIFT) >> LOBE_SHIFT, np.uint8)
        return labels * (labels != FLUID)

    def lesions(self) -> Mask:
        return np.asarray(self.voxels >> LESION_SHIFT, np.uint8)
