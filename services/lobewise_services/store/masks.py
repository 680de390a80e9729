"""The masks as the networks drew them or a reader left them, kept to be corrected or restored.

The file is an .npz: one array for each mask that a `Segmentation` has, under the field's name, and
`about.json`. So a new mask is stored with no change here. Its field needs a default, which is what
a file from before it gives.
"""

import json
import zlib
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from typing import Any, Self
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
from numpy.lib.format import read_array, write_array

from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.volume.grid import Grid, Mask
from lobewise.volume.model import Volume
from lobewise_services.store.files import StudyFolder
from lobewise_services.store.view import View

FORMAT_VERSION = 1
_ABOUT = "about.json"
_DAMAGE = (OSError, EOFError, KeyError, ValueError, RuntimeError, BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class StoredMasks:
    """A segmentation without its image, which is resampled from the instances again."""

    masks: dict[str, Mask]
    grid: Grid
    coverage: Coverage
    warnings: tuple[str, ...]

    @classmethod
    def from_segmentation(cls, found: Segmentation) -> Self:
        values = {field.name: getattr(found, field.name) for field in fields(found)}
        masks = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return cls(masks, found.image.grid, found.coverage, found.warnings)

    def with_image(self, image: Volume) -> Segmentation:
        masks: dict[str, Any] = self.masks
        return Segmentation(image=image, coverage=self.coverage, warnings=self.warnings, **masks)


def save_masks(path: Path, stored: StoredMasks) -> None:
    about = {
        "format_version": FORMAT_VERSION,
        "masks": list(stored.masks),
        "shape_zyx": stored.grid.shape_zyx,
        "affine": stored.grid.affine.tolist(),
        "coverage": stored.coverage,
        "warnings": stored.warnings,
    }
    # Not `savez_compressed`, whose level cannot be lowered. Masks shrink well at the quickest.
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_ABOUT, json.dumps(about))
        for name, mask in stored.masks.items():
            with archive.open(f"{name}.npy", "w") as member:
                write_array(member, mask, allow_pickle=False)


def load_masks(folder: StudyFolder, analysis: str, corrected: bool) -> StoredMasks | None:
    """None if they are gone or damaged. `corrected` says that a reader's mask was measured."""
    if (path := folder.masks(analysis)).exists():
        return read_masks(path)
    try:
        return _from_release_0_1(folder.view(analysis), corrected)
    except _DAMAGE:
        return None


def read_masks(path: Path) -> StoredMasks | None:
    """None if they are gone or damaged."""
    try:
        return _read(path)
    except _DAMAGE:
        return None


def _read(path: Path) -> StoredMasks:
    with ZipFile(path) as archive:  # It checks each member's CRC.
        about = json.loads(archive.read(_ABOUT))
        masks = {name: read_array(BytesIO(archive.read(f"{name}.npy"))) for name in about["masks"]}
    grid = Grid(tuple(about["shape_zyx"]), np.array(about["affine"]))
    return StoredMasks(masks, grid, Coverage(about["coverage"]), tuple(about["warnings"]))


def _from_release_0_1(view_folder: Path, corrected: bool) -> StoredMasks:
    """Release 0.1.0 kept the masks only in a view. The correction's analysis gets its own file."""
    view = View.from_folder(view_folder / "uncorrected" if corrected else view_folder, check=True)
    masks = {"lobes": view.lobes(), "lesions": view.lesions()}
    return StoredMasks(masks, view.grid, view.coverage, view.warnings)
