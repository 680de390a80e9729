"""The phantom is repeatable, lopsided like a person, and its masks tell the truth."""

import numpy as np
import pytest
import SimpleITK as sitk

from lobewise.phantom.chest import make_phantom
from lobewise.phantom.series import make_datasets, write_series
from lobewise.report.anatomy import Lesion, Lobe
from lobewise.volume.resample import resample_mask
from tests.support.dicom import COARSE_MM, block, phantom


def millilitres(chest, mask):
    return np.bincount(mask.ravel())[1:] * chest.volume.grid.voxel_ml


def test_a_seed_fixes_the_patient():
    assert np.array_equal(make_phantom(0, COARSE_MM).volume.hu, phantom().volume.hu)
    assert not np.array_equal(make_phantom(1, COARSE_MM).lesions, phantom().lesions)


def test_the_patient_is_the_same_at_another_spacing():
    coarse, other = phantom(), make_phantom(0, (2.0, 2.2, 7.0))
    for name in ("lobes", "lesions"):
        expected = millilitres(coarse, getattr(coarse, name))
        assert millilitres(other, getattr(other, name)) == pytest.approx(expected, rel=0.05)
    lesions = resample_mask(other.lesions, other.volume.grid, coarse.volume.grid) > 0
    assert lesions[coarse.lesions > 0].mean() > 0.85


def test_the_lobes_lie_where_a_persons_do():
    chest = phantom()
    centres = [np.argwhere(chest.lobes == lobe).mean(axis=0)[::-1] for lobe in Lobe]
    left_upper, left_lower, upper, middle, lower = chest.volume.grid.to_patient(centres)
    assert max(upper[0], middle[0], lower[0]) < 0 < min(left_upper[0], left_lower[0])
    assert left_upper[2] > left_lower[2]
    assert upper[2] > max(middle[2], lower[2])
    assert middle[1] < upper[1] < lower[1]
    volumes = millilitres(chest, chest.lobes)
    assert 4000 < volumes.sum() < 6500
    assert volumes[2:].sum() > 1.05 * volumes[:2].sum()
    assert not chest.lobes[[0, -1]].any()


def test_the_masks_match_the_densities():
    chest = phantom()
    hu = chest.volume.hu
    assert -900 < np.median(hu[(chest.lobes > 0) & (chest.lesions == 0)]) < -800
    assert -700 < np.median(hu[chest.lesions == Lesion.GROUND_GLASS]) < -350
    assert -100 < np.median(hu[chest.lesions == Lesion.CONSOLIDATION]) < 60
    assert chest.lobes[chest.lesions > 0].all()
    assert not phantom(burden=0).lesions.any()


def test_simpleitk_reads_the_series(tmp_path):
    volume = block()
    write_series(volume, tmp_path)
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert np.array_equal(sitk.GetArrayViewFromImage(image), volume.hu)
    corner = (17, 13, 23)
    assert np.allclose(image.TransformIndexToPhysicalPoint(corner), volume.grid.to_patient(corner))


def test_the_series_says_that_it_is_synthetic_and_repeats_its_uids():
    first, again, other = (make_datasets(block(seed=seed))[0] for seed in (0, 0, 1))
    assert "Synthetic" in first.StudyDescription
    assert first.SOPInstanceUID == again.SOPInstanceUID != other.SOPInstanceUID
    assert first.StudyInstanceUID != other.StudyInstanceUID
