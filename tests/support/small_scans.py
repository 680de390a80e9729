"""Chests of a third of life size, for tests of whole cohorts. Their true masks stand in for the
3D networks, which other tests run."""

from dataclasses import replace
from functools import cache

import numpy as np

from lobewise.errors import DeclinedError
from lobewise.phantom.series import make_datasets
from lobewise.segmentation.result import Coverage
from lobewise.volume.grid import Grid
from lobewise.volume.model import Volume
from tests.support import dicom
from tests.support.chests import true_segmentation

SCALE = 0.3


@cache
def _chest():
    whole = dicom.phantom()
    grid = Grid.from_spacing(whole.lobes.shape, SCALE * whole.volume.grid.spacing_xyz_mm)
    return replace(whole, volume=Volume(whole.volume.hu, grid))


def small_scan(seed=0, denser_hu=0) -> Volume:
    chest = _chest()
    noise = np.random.default_rng(seed).integers(-20, 21, chest.lobes.shape)
    hu = chest.volume.hu + noise + denser_hu * (chest.lesions != 0)
    return Volume(hu.clip(-1024).astype(np.int16), chest.volume.grid)


def small_series(folder, seed=0, denser_hu=0, **attributes):
    folder.mkdir(parents=True, exist_ok=True)
    attributes = {"StudyInstanceUID": f"2.25.{seed + 1}"} | attributes
    return dicom.save(make_datasets(small_scan(seed, denser_hu), **attributes), folder)


def use_true_masks(monkeypatch) -> list[Grid]:
    """Returns a list that grows with each scan that is segmented. A shorter one is partial."""
    seen = []

    def segment(volume, _):
        seen.append(volume.grid)
        chest, slices = _chest(), len(volume.hu)
        if volume.hu.shape[1:] != chest.lobes.shape[1:]:
            raise DeclinedError("No lungs were found.")
        known = replace(
            chest, volume=volume, lobes=chest.lobes[:slices], lesions=chest.lesions[:slices]
        )
        whole = slices == len(chest.lobes)
        return true_segmentation(known, Coverage.WHOLE if whole else Coverage.PARTIAL)

    monkeypatch.setattr("lobewise.analysis.segment", segment)
    return seen
