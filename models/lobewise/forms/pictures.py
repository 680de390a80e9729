"""Key slices and a coronal view, in the lung window with the masks outlined."""

from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lobewise.forms.evidence import Picture
from lobewise.forms.key_pictures import worth_keeping
from lobewise.report.model import PointMm, Report
from lobewise.report.segments import FLUID_SEGMENT, LESION_SEGMENTS, LOBE_SEGMENTS
from lobewise.segmentation.result import Segmentation
from lobewise.volume.grid import Mask

WINDOW_HU, LEVEL_HU = 1600, -600
ZOOM = 2
# The segments and the tint of the lobes, the lesions and the pleura.
_OVERLAYS = ((LOBE_SEGMENTS, 0.06), (LESION_SEGMENTS, 0.16), ((FLUID_SEGMENT,), 0.16))


def draw_pictures(report: Report, segmentation: Segmentation) -> tuple[Picture, ...]:
    """The report's key slices, from the head down, then the coronal view."""
    grid = segmentation.image.grid
    arrays: tuple[NDArray[Any], ...] = (
        segmentation.image.hu,
        segmentation.lobes,
        segmentation.lesions,
        *([] if segmentation.pleura is None else [segmentation.pleura]),
    )
    pictures = []
    for key in sorted(worth_keeping(report), key=lambda key: -key.point_mm[2]):
        z = int(np.clip(round(grid.to_index(key.point_mm)[2]), 0, grid.shape_zyx[0] - 1))
        pictures.append(_picture(key.caption, key.point_mm, *(array[z] for array in arrays)))
    y = _coronal_level(segmentation)
    pictures.append(_picture("Coronal", None, *(array[::-1, y] for array in arrays)))
    return tuple(pictures)


def _coronal_level(segmentation: Segmentation) -> int:
    """Of the planes that show most of the lungs' outline, the one with the most lesion."""
    lung, lesion = (
        np.count_nonzero(mask[::2, :, ::2], axis=(0, 2))
        for mask in (segmentation.lobes, segmentation.lesions)
    )
    return int(np.argmax((lesion + lung / (lung.max() + 1)) * (lung >= 0.8 * lung.max())))


def _picture(caption: str, point_mm: PointMm | None, hu: NDArray[Any], *masks: Mask) -> Picture:
    Image.fromarray(outlined(hu, *masks)).save(file := BytesIO(), "JPEG", quality=88, subsampling=0)
    return Picture(caption=caption, point_mm=point_mm, jpeg=file.getvalue())


def outlined(hu: NDArray[Any], *masks: Mask) -> NDArray[np.uint8]:
    """One plane in RGB, enlarged by ZOOM, under its lobes, lesions and pleura."""
    grey = np.clip((_enlarged(hu) - LEVEL_HU) / WINDOW_HU + 0.5, 0, 1) * 255
    rgb = np.repeat(grey[..., None], 3, axis=2)
    for labels, (segments, tint) in zip(masks, _OVERLAYS, strict=False):
        for segment in segments:
            if (inside := labels == int(segment.part)).any():
                inside = _enlarged(inside) > 0.5
                rgb[inside] += (segment.rgb - rgb[inside]) * tint
                rgb[inside & ~_eroded(_eroded(inside))] = segment.rgb
    return rgb.astype(np.uint8)


def _enlarged(plane: NDArray[Any]) -> NDArray[np.float32]:
    image = Image.fromarray(plane.astype(np.float32))
    size = (image.width * ZOOM, image.height * ZOOM)
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC))


def _eroded(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    padded = np.pad(inside, 1)
    return inside & padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
