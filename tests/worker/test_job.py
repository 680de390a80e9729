"""A whole job on a chest whose masks are known, counting the runs of the networks."""

from dataclasses import replace

import numpy as np

from lobewise.volume.nifti import write_nifti
from lobewise_services.studies import leases
from lobewise_services.studies.forms import view_folder
from lobewise_services.studies.requests import retry, submit_correction
from lobewise_worker import job
from tests.support import stores
from tests.support.chests import DENSE, Chest
from tests.support.gateway import models_from, series_of


def test_a_corrected_mask_reuses_the_networks_masks_unless_they_are_damaged(tmp_path, monkeypatch):
    chest = Chest().ball((60, 0, 60), 12).ball((-60, 30, 20), 8, DENSE).add_noise(20)
    found, runs = replace(chest.segmentation(), warnings=("A fissure is unclear.",)), []
    monkeypatch.setattr(job, "segment", lambda *_: runs.append(1) or found)
    store = stores.open_store(tmp_path)
    uid = stores.receive(store, series_of(found))

    def work():
        stores.age(store, uid, stores.QUIET_S)
        job.run_job(models_from(None), store, leases.claim(store, "worker"))
        return stores.report_of(store, uid)

    def correct(x_y_z_mm, radius_mm):
        drawn = Chest().ball(x_y_z_mm, radius_mm)
        write_nifti(tmp_path / "mask.nii", drawn.lesions, drawn.grid)
        submit_correction(store, uid, stores.study(store, uid).version, tmp_path / "mask.nii", "a")
        return work()

    first = work()
    assert correct((60, 0, 60), 12).lungs.consolidation_ml == 0
    # A mask with one label takes its consolidation from the networks, not from the last mask.
    restored = correct((-60, 30, 20), 8)
    assert restored.lungs.consolidation_ml == first.lungs.consolidation_ml > 0
    assert restored.lobes.right_middle.volume_ml == first.lobes.right_middle.volume_ml
    assert "A fissure is unclear." in restored.warnings
    assert len(runs) == 1

    np.load(view_folder(store, uid) / job.UNCORRECTED / "voxels.npy", "r+")[30] = 1
    assert correct((-60, 30, 20), 8).lungs == restored.lungs
    assert len(runs) == 2

    retry(store, uid, "operator")
    assert work().lungs == restored.lungs
    assert len(runs) == 3
