"""Read an image and its mask, choose segments, and put them on the image's voxels."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from lobewise.errors import DeclinedError
from lobewise.radiomics.parameters import Settings
from lobewise.volume.archive import is_zip
from lobewise.volume.grid import Grid, Mask, bounding_box
from lobewise.volume.header import read_header
from lobewise.volume.images import ImageSource, as_path, grid_of, open_image, to_itk
from lobewise.volume.masks import is_dicom, read_outlines, referenced_series
from lobewise.volume.outlines import Outlines, Segment
from lobewise.volume.reading import read_dicom

# A number or a name; several stand for their union.
Label = int | str | Sequence[int | str] | None

# How far from a voxel's centre another may lie and still be the same, in voxels. DICOM rounds each
# slice's position, and a series that is even within a fifth of a slice is read as even.
SAME_VOXEL, SAME_DICOM_VOXEL = 0.01, 0.2


@dataclass(frozen=True)
class Pair:
    """An image, and the segments that were drawn on it."""

    image: sitk.Image
    outlines: Outlines


def read_pair(image: ImageSource, mask: ImageSource) -> Pair:
    """Of a DICOM study, the series that the mask refers to is read, or else the best one."""
    path, frame_uid = as_path(image), None
    if path and (path.is_dir() or is_zip(path) or _is_multi_frame(path)):
        with closing(read_dicom(path, referenced_series(mask), as_stored=True)) as volumes:
            volume = next(volumes)
        frame_uid = volume.source.frame_of_reference_uid if volume.source else None
        image = to_itk(volume.hu, volume.grid)
    image = open_image(image, "image")
    if image.GetNumberOfComponentsPerPixel() != 1 or image.GetDimension() > 3:
        raise DeclinedError("the image must be 2D or 3D, with one value for each voxel")
    return Pair(image, read_outlines(mask, grid_of(image), frame_uid))


def _is_multi_frame(path: Path) -> bool:
    return is_dicom(path) and len(read_header(path).frames) > 1


def choose_segments(outlines: Outlines, label: Label, layer: int | None) -> list[Segment]:
    """Without a label, every segment. A number that several layers use means the first layer's."""
    segments = [segment for segment in outlines.segments if layer in (None, segment.layer)]
    if not segments:
        raise DeclinedError("the mask is empty" + ("" if layer is None else f" in layer {layer}"))
    held = ", ".join(map(str, segments[:30])) + " and more" * (len(segments) > 30)
    if label is None:
        if outlines.dicom and len(segments) > 1:
            raise DeclinedError(f"the mask has several segments, so choose a label: {held}")
        return segments
    chosen = []
    for wanted in label if isinstance(label, list | tuple) else [label]:
        name = str(wanted).strip().casefold()
        numbered = [s for s in segments if s.number == wanted or str(s.number) == name][:1]
        if not (found := numbered or [s for s in segments if name and s.name.casefold() == name]):
            raise DeclinedError(f"the mask has no voxel with label {wanted}. It holds: {held}")
        chosen += found
    return chosen


def binary_mask(pair: Pair, segments: Sequence[Segment], settings: Settings) -> sitk.Image:
    """The segments as one mask: on the image's grid, or on its own if it is to be corrected."""
    if settings.correct_mask:
        own = to_itk(_painted(pair, segments), pair.outlines.grid)
        return own if pair.image.GetDimension() == 3 else own[:, :, 0]
    binary = sitk.GetImageFromArray(placed_mask(pair, segments, settings))
    binary.CopyInformation(pair.image)
    return binary


def placed_mask(pair: Pair, segments: Sequence[Segment], settings: Settings) -> Mask:
    """The segments as zeros and ones, in the shape of the image's array."""
    mask, grid, target = _painted(pair, segments), pair.outlines.grid, grid_of(pair.image)
    if grid.shape_zyx != target.shape_zyx or not np.array_equal(grid.affine, target.affine):
        same = SAME_DICOM_VOXEL if pair.outlines.dicom else SAME_VOXEL
        mask = place(mask, grid, target, max(settings.geometry_tolerance, same))
    return mask.reshape(pair.image.GetSize()[::-1])


def _painted(pair: Pair, segments: Sequence[Segment]) -> Mask:
    if pair.image.GetDimension() != pair.outlines.dimensions:
        raise DeclinedError("the mask does not match the image: one is 2D and the other 3D")
    if not (mask := pair.outlines.paint(dict.fromkeys(segments, 1))).view(bool).any():
        raise DeclinedError(f"the mask is empty in segment {segments[0]}")
    return mask


def place(mask: Mask, grid: Grid, target: Grid, slack: float) -> Mask:
    """A mask of zeros and ones in the target's array, whatever its crop and order of axes."""
    box = bounding_box(mask.view(bool))
    part, to_target = mask[box], np.linalg.inv(target.affine) @ grid.crop(box).affine
    steps, whole = to_target[:3, :3], np.rint(to_target[:3]).astype(np.intp)
    corners = np.array([[*xyz, 1] for xyz in product(*((0, n - 1) for n in part.shape[::-1]))]).T
    spanned = np.array(grid.shape_zyx[::-1]) > 1  # A single slice may state any thickness.
    if np.abs(np.linalg.norm(steps, axis=0) - 1)[spanned].max(initial=0) > slack:
        cause = f"spacing is {_mm(grid)}, and the image's {_mm(target)}"
    elif np.abs(steps - whole[:, :3])[:, spanned].max(initial=0) > slack:
        cause = "direction is turned against the image's"
    elif (off := np.abs((to_target[:3] - whole) @ corners).max()) > slack:
        cause = f"origin or spacing puts its voxels up to {off:.2g} of a voxel beside the image's"
    elif ((ends := whole @ corners) < 0).any() or (target.shape_zyx[::-1] <= ends.T).any():
        raise DeclinedError("the mask does not match the image: it reaches outside it")
    else:
        placed = np.zeros(target.shape_zyx, np.uint8)
        *strides, offset = (placed.strides[::-1] @ whole).tolist()
        np.ndarray(part.shape, np.uint8, placed, offset, strides[::-1])[...] = part
        return placed
    raise DeclinedError(
        f"the mask does not match the image: its {cause}. "
        "To have it resampled, set correctMask, or give --resample-mask"
    )


def _mm(grid: Grid) -> str:
    return " x ".join(f"{step:.4g}" for step in grid.spacing_xyz_mm) + " mm"
