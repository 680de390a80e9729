"""Score the whole segmentation pipeline against labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import LEFT_LOBES, Lobe, Pleura
from lobewise.segmentation.networks import Networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Segmentation
from lobewise.segmentation.slices import segment_slices
from lobewise.segmentation.tasks import AIR, FLUID, LEFT, LESIONS, LOBES, RIGHT, Task
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.model import Volume
from lobewise.volume.resample import resample_linear, resample_mask

Flags = NDArray[np.bool_]
Measures = dict[str, float]

_COLOURS = np.array(
    [
        (0, 0, 0),
        (60, 160, 255),
        (255, 200, 0),
        (255, 60, 60),
        (60, 220, 120),
        (200, 90, 255),
        (0, 255, 255),
    ]
)
_PICTURE_PX = 400
_SIDE_OF_LOBE = np.array([0, *(LEFT if lobe in LEFT_LOBES else RIGHT for lobe in Lobe)], np.uint8)
# A label that allows several classes is drawn as its last, unless it allows background.
_DRAWN_CLASS = np.array([0 if n & 1 else (n >> 1).bit_length() for n in range(256)], np.uint8)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Labels, as bit sets, and predicted classes on one scan's own grid."""

    task: Task
    volume: Volume
    bits: Mask
    predicted: Mask

    def structure(self, name: str) -> tuple[Flags, Flags, Flags]:
        """Where it is labelled, where it is predicted, and where the labels settle it at all."""
        members = self.task.label_bits[name]
        true = (self.bits | members) == members
        known = true | ((self.bits & members) == 0)
        return true, ((np.uint8(1) << self.predicted) & members) > 0, known

    def around_lungs(self) -> "Comparison":
        lungs = (self.predicted > 0) | ((self.bits & 1) == 0)
        if not lungs.any():
            return self
        box = bounding_box(lungs, margin=2)
        volume = Volume(self.volume.hu[box], self.volume.grid.crop(box))
        return Comparison(self.task, volume, self.bits[box].copy(), self.predicted[box].copy())


def compare(volume: Volume, bits: Mask, task: Task, networks: Networks) -> Comparison:
    """A scan in which the pipeline finds no lungs counts as all background."""
    if volume.grid.shape_zyx[0] == 1:
        if task is LOBES:
            raise DeclinedError("lobes cannot be found in a single slice")
        sides, lesions = segment_slices(volume.hu, float(volume.grid.spacing_xyz_mm[0]), networks)
        return Comparison(task, volume, bits, (sides > 0) + lesions if task is LESIONS else sides)
    try:
        found = segment(volume, networks)
    except DeclinedError:
        return Comparison(task, volume, bits, np.zeros_like(bits))
    if task is LESIONS:
        classes = (found.lobes > 0) + found.lesions
    elif task is LOBES:
        classes = found.lobes
    else:
        classes = _cavity_classes(found)
    return Comparison(task, volume, bits, resample_mask(classes, found.image.grid, volume.grid))


def _cavity_classes(found: Segmentation) -> Mask:
    classes = _SIDE_OF_LOBE[found.lobes]
    if found.pleura is not None and found.pleura_left is not None:
        for label, content in ((Pleura.FLUID, FLUID), (Pleura.AIR, AIR)):
            filled = found.pleura == label
            classes[filled] = content + np.where(found.pleura_left[filled], LEFT, RIGHT)
    return classes


def measure(comparison: Comparison) -> Measures:
    """Dice and surface distances per labelled structure, and for lesions the burden in percent."""
    comparison, measures = comparison.around_lungs(), {}
    for name in comparison.task.scored:
        true, predicted, known = comparison.structure(name)
        if not true.any():
            continue
        key = name.replace(" ", "_")
        measures[f"{key}_dice"] = (
            2 * (true & predicted).sum() / (true.sum() + (predicted & known).sum())
        )
        distances = _surface_distances(true, predicted, known, comparison.volume.grid)
        if distances.size:
            measures[f"{key}_surface_mm"] = distances.mean()
            measures[f"{key}_hd95_mm"] = np.percentile(distances, 95)
    if comparison.task is LESIONS:
        (lung, found_lung, lung_known), (lesion, found, known) = map(
            comparison.structure, ("lung", "lesion")
        )
        counted = known & lung_known
        # A slice whose lung is not outlined has no burden, even if its lesions are.
        counted &= (lung & ~lesion).any(axis=(1, 2), keepdims=True)
        if (lung & counted).any():
            true_percent = 100 * (lesion & counted).sum() / (lung & counted).sum()
            percent = 100 * (found & counted).sum() / max((found_lung & counted).sum(), 1)
            measures |= {
                "true_burden_percent": true_percent,
                "burden_percent": percent,
                "burden_error_points": abs(percent - true_percent),
            }
    return {name: float(value) for name, value in measures.items()}


def _surface_distances(
    true: Flags, predicted: Flags, known: Flags, grid: Grid
) -> NDArray[np.float64]:
    """From each surface to the other. Only points well within the labelled region count."""
    box = bounding_box(true | predicted, margin=1)
    inner = ndimage.binary_erosion(known[box], border_value=1)
    surfaces = [m & ~ndimage.binary_erosion(m, border_value=1) for m in (true[box], predicted[box])]
    if not all(surface.any() for surface in surfaces):
        return np.empty(0)
    spacing, distances = grid.spacing_xyz_mm[::-1], []
    for start, to in (surfaces, surfaces[::-1]):
        tree = KDTree(np.argwhere(to) * spacing, balanced_tree=False, compact_nodes=False)
        distances.append(tree.query(np.argwhere(start & inner) * spacing, workers=-1)[0])
    return np.concatenate(distances)


def draw_overlay(comparison: Comparison, path: Path) -> None:
    """Labels above and predictions below: axial, coronal, and a sagittal view of either lung."""
    volume, bits = comparison.volume, comparison.bits
    labelled = _DRAWN_CLASS[bits]
    shown = labelled if labelled.any() else np.ones_like(labelled)
    low, high = volume.grid.crop(bounding_box(shown, margin=5)).bounds_mm()
    focus = shown > 1 if comparison.task is LESIONS and (shown > 1).any() else shown > 0
    voxels = np.argwhere(focus)
    centre = volume.grid.to_patient(voxels[np.argsort(voxels[:, 0])[len(voxels) // 2]][::-1])
    planes = [(2, centre[2]), (1, (low[1] + 1.5 * high[1]) / 2.5)]
    planes += [(0, low[0] + share * (high[0] - low[0])) for share in (0.22, 0.78)]
    side_mm = (high - low).max()
    columns = []
    for axis, position in planes[: 1 if volume.grid.shape_zyx[0] == 1 else None]:
        middle, half = (low + high) / 2, np.full(3, side_mm / 2)
        middle[axis], half[axis] = position, 0
        grid = Grid.from_bounds(middle - half, middle + half, side_mm / _PICTURE_PX)
        grey = ((resample_linear(volume.hu, volume.grid, grid).squeeze() + 1000) / 4).clip(0, 255)
        tiles = []
        for classes in (labelled, comparison.predicted):
            plane = resample_mask(classes, volume.grid, grid).squeeze()
            opacity = 0.25 * (plane > 0)[..., None]
            tile = grey[..., None] * (1 - opacity) + _COLOURS[plane] * opacity
            tiles.append(tile if axis == 2 else tile[::-1])
        columns.append(np.vstack(tiles))
    Image.fromarray(np.hstack(columns).astype(np.uint8)).save(path)
