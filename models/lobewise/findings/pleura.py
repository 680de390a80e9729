"""Fluid and free air around the lungs. The mask comes without specks, so all of it counts."""

import numpy as np
from numpy.typing import NDArray

from lobewise.findings.levels import areas
from lobewise.findings.suggested import Suggestion
from lobewise.report.anatomy import Pleura
from lobewise.report.measurements import PleuralSpace, PleuralSpaces
from lobewise.report.signs import Value
from lobewise.segmentation.result import Segmentation


def measure_pleura(segmentation: Segmentation) -> PleuralSpaces | None:
    if segmentation.pleura is None or segmentation.pleura_left is None:
        return None
    filled = np.flatnonzero(segmentation.pleura != 0)
    kinds, left = segmentation.pleura.ravel()[filled], segmentation.pleura_left.ravel()[filled]

    def space(side: NDArray[np.bool_]) -> PleuralSpace:
        voxels = np.bincount(kinds[side], minlength=len(Pleura) + 1)
        volumes_ml = (segmentation.image.grid.voxel_ml * voxels).round(2)
        return PleuralSpace(fluid_ml=volumes_ml[Pleura.FLUID], air_ml=volumes_ml[Pleura.AIR])

    return PleuralSpaces(left=space(left), right=space(~left))


def effusion_signs(pleura: PleuralSpaces) -> dict[str, Value]:
    wet = pleura.left.fluid_ml > 0, pleura.right.fluid_ml > 0
    return {"pleural_effusion": any(wet), "bilateral_pleural_effusion": all(wet)}


def suggest_pneumothorax(segmentation: Segmentation) -> Suggestion | None:
    """Never a "no": the networks learnt free air from simulations alone, and may miss real air."""
    if (voxels := fullest_level(segmentation, Pleura.AIR)) is None:
        return None
    return Suggestion(True, "Air seems to lie between the lung and the chest wall.", voxels)


def fullest_level(segmentation: Segmentation, kind: Pleura) -> NDArray[np.intp] | None:
    """The [z, y, x] indices of the fluid or the air, on the level that holds most of it."""
    if segmentation.pleura is None:
        return None
    sizes = areas(plane == kind.value for plane in segmentation.pleura)
    z = int(sizes.argmax())
    found = np.argwhere(segmentation.pleura[z] == kind.value)
    return np.insert(found, 0, z, axis=1) if sizes[z] else None
