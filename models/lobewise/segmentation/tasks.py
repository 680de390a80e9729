"""What each of the three networks sees and predicts."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lobewise.report.anatomy import LEFT_LOBES, RIGHT_LOBES, Lobe
from lobewise.segmentation.dense_vnet import Triple
from lobewise.volume.grid import Mask

# Part of the training data saturates near +150 HU, so no lesion is judged by anything brighter.
CLIP_HU = (-1000.0, 100.0)
TISSUE_CLIP_HU = (-200.0, 400.0)
LEFT, RIGHT = 1, 2
LUNG, FLUID, AIR = 0, 2, 4  # Add the side, for a class of the lung network.
CLEAR, GROUND_GLASS, CONSOLIDATION = 1, 2, 3


@dataclass(frozen=True)
class Task:
    """One network's grid and classes. Class 0 is background.

    `groups` names sets of classes, for labels that say only part of the truth. `scored` lists the
    classes and groups on which Dice is trained and reported.
    """

    name: str
    spacing_xyz_mm: tuple[float, float, float]
    stride_zyx: Triple
    in_channels: int
    classes: tuple[str, ...]
    groups: Mapping[str, tuple[int, ...]]
    scored: tuple[str, ...]

    @property
    def label_bits(self) -> dict[str, int]:
        """Each label name as a bit set of the classes that a voxel so labelled may be."""
        single = {name: (index,) for index, name in enumerate(self.classes)}
        sets = {**single, **self.groups, "unlabelled": tuple(range(len(self.classes)))}
        return {name: sum(1 << index for index in members) for name, members in sets.items()}


_LOBE_NAMES = {lobe: f"{lobe.key.replace('_', ' ')} lobe" for lobe in Lobe}

LUNGS = Task(
    name="lungs",
    spacing_xyz_mm=(3.0, 3.0, 3.0),
    stride_zyx=(2, 2, 2),
    in_channels=3,
    classes=(
        "background",
        *("left lung", "right lung"),
        *("left pleural effusion", "right pleural effusion"),
        *("left pneumothorax", "right pneumothorax"),
    ),
    groups={
        "lung": (LEFT, RIGHT),
        "pleural effusion": (FLUID + LEFT, FLUID + RIGHT),
        "pneumothorax": (AIR + LEFT, AIR + RIGHT),
        "lung or background": (0, LEFT, RIGHT),
        **{name: (LEFT if lobe in LEFT_LOBES else RIGHT,) for lobe, name in _LOBE_NAMES.items()},
    },
    scored=("lung", "left lung", "right lung", "pleural effusion", "pneumothorax"),
)
LESIONS = Task(
    name="lesions",
    spacing_xyz_mm=(1.25, 1.25, 2.5),
    stride_zyx=(1, 2, 2),
    in_channels=2,
    classes=("background", "clear lung", "ground glass", "consolidation"),
    groups={
        "lung": (CLEAR, GROUND_GLASS, CONSOLIDATION),
        "lesion": (GROUND_GLASS, CONSOLIDATION),
        "not lesion": (0, CLEAR),
        "pleural effusion": (0,),
    },
    scored=("lung", "lesion", "ground glass", "consolidation"),
)
LOBES = Task(
    name="lobes",
    spacing_xyz_mm=(1.5, 1.5, 1.5),
    stride_zyx=(2, 2, 2),
    in_channels=6,
    classes=("background", *_LOBE_NAMES.values()),
    groups={"left lung": LEFT_LOBES, "right lung": RIGHT_LOBES},
    scored=tuple(_LOBE_NAMES.values()),
)
TASKS = {task.name: task for task in (LUNGS, LESIONS, LOBES)}


def windows(hu: Tensor) -> Tensor:
    """[batch, 1, z, y, x] HU as two channels: air to soft tissue, and aerated lung alone."""
    hu = hu.clamp(*CLIP_HU)
    return torch.cat([(hu + 450) / 400, (hu.clamp(max=-550) + 800) / 125], dim=1)


def chest_windows(hu: Tensor) -> Tensor:
    """The two windows, and a third from fat to bone that is steepest between fluid and muscle."""
    return torch.cat([windows(hu), ((hu.clamp(*TISSUE_CLIP_HU) - 25) / 40).asinh()], dim=1)


def lung_centres(sides: Mask) -> NDArray[np.float64]:
    """The (z, y, x) centre of the left lung, and of the right. Zero for an absent one."""
    centres = np.zeros((2, 3))
    for centre, side in zip(centres, (LEFT, RIGHT), strict=True):
        voxels = np.argwhere(sides[::3, ::3, ::3] == side)
        centre[:] = 3 * voxels.sum(0) / max(len(voxels), 1)
    return centres


def lobe_inputs(hu: Tensor, sides: Tensor, centres_zyx: NDArray[np.float64]) -> Tensor:
    """The windows inside the lungs, the side, and each voxel's offset from its lung's centre."""
    left, right = (sides == LEFT).float(), (sides == RIGHT).float()
    channels = [windows(hu) * (left + right), left - right]
    for axis, step_mm in enumerate(LOBES.spacing_xyz_mm[::-1]):
        shape = [-1 if other == axis else 1 for other in range(3)]
        index = torch.arange(hu.shape[2 + axis], device=hu.device).view(shape)
        from_left, from_right = ((index - c) * step_mm / 60 for c in centres_zyx[:, axis].tolist())
        channels.append(torch.addcmul(left * from_left, right, from_right))
    return torch.cat(channels, dim=1)
