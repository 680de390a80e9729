"""Split the lesion mask into separate lesions, and describe each."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lobewise.errors import DeclinedError
from lobewise.report.anatomy import Lesion, Lobe
from lobewise.report.model import SeparateLesion
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Box, Grid, Mask, bounding_box

VISIBLE_ML = 0.25  # A ball of 8 mm. Anything smaller is a speck, and makes no sign.
ROUNDED_MAX_ML = 110  # A ball of 6 cm.
ROUNDED_MIN_AXIS_RATIO = 0.6
ROUNDED_MIN_FILL = 0.8


@dataclass(frozen=True, eq=False)
class Piece:
    """The voxels of one connected lesion: `inside` marks them within `box`."""

    box: Box
    inside: NDArray[np.bool_]

    def within(self, outer: Box) -> "Piece":
        """The same piece, if it was found in the crop `outer` of a larger array."""
        pairs = zip(outer, self.box, strict=True)
        return Piece(
            tuple(slice(a.start + b.start, a.start + b.stop) for a, b in pairs), self.inside
        )

    def indices_zyx(self) -> NDArray[np.intp]:
        """Up to a few thousand of its voxels, evenly spread."""
        flat = np.flatnonzero(self.inside)
        spread = np.unravel_index(flat[:: 1 + flat.size // 4000], self.inside.shape)
        return np.transpose(spread) + [part.start for part in self.box]


def split_pieces(mask: NDArray[np.generic], min_voxels: float) -> list[Piece]:
    """The face-connected pieces that reach a size, largest first."""
    if not mask.any():
        return []
    around = bounding_box(mask)
    present = mask[around] != 0
    labels, _ = ndimage.label(present)
    sizes = np.bincount(labels[present])
    boxes = ndimage.find_objects(labels)
    pieces = []
    for label in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= min_voxels)]:
        box = boxes[label - 1]
        pieces.append(Piece(box, labels[box] == label).within(around))
    return pieces


def split_lesions(lesions: Mask, grid: Grid) -> list[Piece]:
    """The visible lesions. Piece `i` is the lesion whose id in the report is `i + 1`."""
    return split_pieces(lesions, VISIBLE_ML / grid.voxel_ml)


def count_voxels(piece: Piece, segmentation: Segmentation) -> NDArray[np.intp]:
    """A lesion's voxels, indexed by [lobe label, lesion label]."""
    lobes, kinds = (
        mask[piece.box][piece.inside] for mask in (segmentation.lobes, segmentation.lesions)
    )
    shape = (len(Lobe) + 1, len(Lesion) + 1)
    return np.bincount(lobes * shape[1] + kinds, minlength=shape[0] * shape[1]).reshape(shape)


def describe_lesion(
    number: int, piece: Piece, counts: NDArray[np.intp], segmentation: Segmentation
) -> SeparateLesion:
    grid = segmentation.image.grid
    kinds_ml = counts.sum(axis=0) * grid.voxel_ml
    lobes_ml = counts.sum(axis=1) * grid.voxel_ml
    points_mm = grid.to_patient(piece.indices_zyx()[:, ::-1])
    return SeparateLesion(
        id=number,
        lobe=Lobe(1 + int(counts[1:].sum(axis=1).argmax())).key,
        volume_ml=round(kinds_ml.sum(), 2),
        lobes_ml={lobe.key: round(lobes_ml[lobe], 2) for lobe in Lobe if lobes_ml[lobe]},
        ground_glass_ml=round(kinds_ml[Lesion.GROUND_GLASS], 2),
        consolidation_ml=round(kinds_ml[Lesion.CONSOLIDATION], 2),
        mean_hu=round(float(segmentation.image.hu[piece.box][piece.inside].mean()), 1),
        rounded=_is_rounded(points_mm, kinds_ml.sum()),
        point_mm=central_point(points_mm),
    )


def central_point(points_mm: NDArray[np.float64]) -> tuple[float, float, float]:
    """The point nearest to the centroid, which itself may lie outside a curved lesion."""
    nearest = np.linalg.norm(points_mm - points_mm.mean(axis=0), axis=1).argmin()
    x, y, z = points_mm[nearest].round(2).tolist()
    return x, y, z


def _is_rounded(points_mm: NDArray[np.float64], volume_ml: float) -> bool:
    """Whether a lesion fills the ellipsoid of its own inertia, and that is nearly a ball."""
    # Along each semi-axis a, a solid ellipsoid's variance is a^2 / 5.
    semi_axes_mm = np.sqrt(5 * np.linalg.eigvalsh(np.cov(points_mm.T)).clip(0))
    ellipsoid_ml = 4 / 3 * np.pi * semi_axes_mm.prod() / 1000
    return bool(
        volume_ml <= ROUNDED_MAX_ML
        and semi_axes_mm[0] >= ROUNDED_MIN_AXIS_RATIO * semi_axes_mm[-1]
        and volume_ml >= ROUNDED_MIN_FILL * ellipsoid_ml
    )


def drop_lesions(lesions: Mask, grid: Grid, points_mm: Iterable[ArrayLike]) -> Mask:
    """The mask without the connected lesions that hold these points."""
    labels, _ = ndimage.label(lesions)
    kept = lesions.copy()
    for point in points_mm:
        index = np.rint(grid.to_index(point))[::-1]
        within = np.all((index >= 0) & (index < lesions.shape))
        label = labels[tuple(index.astype(int))] if within else 0
        if not label:
            raise DeclinedError("There is no lesion at that point.")
        kept[labels == label] = 0
    return kept
