"""A cohort of scan paths, through the real networks."""

import os

import numpy as np
import pytest

from lobewise.fitting import scans
from lobewise.fitting.options import FitOptions, silently
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.table import read_table
from lobewise.volume.nifti import write_nifti
from tests.support import dicom

OPTIONS = FitOptions("diagnosis")
TABLE = """\
Scan,Lesion mask,diagnosis,consolidation,fever
data\\ct.nii,data/mask.nii,COVID-19,no,yes
data/scout,,influenza,,no
"""


def measured(folder, notes):
    table = read_table(folder / "cohort.csv", OPTIONS, notes)
    return scans.measure_scans(table, folder / "cache", OPTIONS, silently, notes)


def test_scans_are_measured_once_and_a_declined_one_is_left_out(tmp_path, monkeypatch):
    phantom, data = dicom.phantom(), tmp_path / "data"
    (data / "scout").mkdir(parents=True)
    dicom.save([dicom.scout()], data / "scout")
    write_nifti(data / "ct.nii", phantom.volume.hu, phantom.volume.grid)
    write_nifti(data / "mask.nii", phantom.lesions, phantom.volume.grid)
    (tmp_path / "cohort.csv").write_text(TABLE)

    notes = []
    cohort = build_cohort(measured(tmp_path, notes), [])
    assert notes[0].startswith("Left out, row 3:")
    assert (len(cohort), cohort.radiomics.size, cohort.texture.size) == (1, 1316, 14)
    assert 2 <= len(np.unique(cohort.images.values, axis=0)) <= 5
    volume = [column.input for column in cohort.columns].index("original_shape_VoxelVolume")
    drawn_mm3 = np.count_nonzero(phantom.lesions) * np.prod(phantom.volume.grid.spacing_xyz_mm)
    assert cohort.values[0, volume] == pytest.approx(drawn_mm3, rel=0.1)
    answers = {name: given[0] for name, given in cohort.answers.items()}
    assert (answers["ground_glass"], answers["consolidation"], answers["fever"]) == (
        True,
        False,
        True,
    )
    assert "halo" not in answers

    analysed = []

    def decline(path, *_):
        analysed.append(path.name)
        raise scans.DeclinedError("Not now.")

    monkeypatch.setattr("lobewise.resumable.analyze", decline)
    np.testing.assert_array_equal(build_cohort(measured(tmp_path, []), []).values, cohort.values)
    assert analysed == ["scout"]
    os.utime(data / "mask.nii", (0, 0))
    with pytest.raises(scans.DeclinedError, match="No scan could be used"):
        measured(tmp_path, [])
    assert "ct.nii" in analysed
