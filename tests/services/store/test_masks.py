from dataclasses import fields, replace

import numpy as np

from lobewise.segmentation.result import Coverage
from lobewise_services.store.files import StudyFolder
from lobewise_services.store.masks import StoredMasks, load_masks, save_masks
from tests.support.chests import Chest


def saved(tmp_path, stored: StoredMasks) -> StudyFolder:
    folder = StudyFolder(tmp_path)
    folder.analysis("a").mkdir(parents=True)
    save_masks(folder.masks("a"), stored)
    return folder


def test_every_field_of_a_segmentation_comes_back(tmp_path):
    chest = Chest().ball((60, 0, 60), 12).segmentation(Coverage.SLIVER_MISSING)
    found = replace(chest, warnings=("A fissure is unclear.",))
    stored = load_masks(saved(tmp_path, StoredMasks.from_segmentation(found)), "a", False)
    np.testing.assert_array_equal(stored.grid.affine, found.image.grid.affine)
    assert stored.grid.shape_zyx == found.image.grid.shape_zyx
    back = stored.with_image(found.image)
    for name in {field.name for field in fields(found)} - {"image"}:
        np.testing.assert_array_equal(getattr(back, name), getattr(found, name), strict=True)


def test_a_damaged_file_gives_the_right_masks_or_none(tmp_path):
    lobes = np.random.default_rng(0).integers(0, 6, (3, 4, 5), np.uint8)
    grid = replace(Chest().grid, shape_zyx=lobes.shape)
    folder = saved(tmp_path, StoredMasks({"lobes": lobes}, grid, Coverage.WHOLE, ()))
    whole = folder.masks("a").read_bytes()
    for at, byte in enumerate(whole):
        for content in (whole[:at], whole[:at] + bytes([byte ^ 0x11]) + whole[at + 1 :]):
            folder.masks("a").write_bytes(content)
            if stored := load_masks(folder, "a", False):
                np.testing.assert_array_equal(stored.masks["lobes"], lobes, strict=True)
