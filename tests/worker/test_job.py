"""A whole job on a chest whose masks are known, counting the runs of the networks."""

import shutil
from dataclasses import replace

import numpy as np

from lobewise.volume.model import Volume
from lobewise.volume.nifti import write_nifti
from lobewise.volume.resample import resample_linear
from lobewise_services.studies import leases
from lobewise_services.studies.forms import view_folder
from lobewise_services.studies.requests import retry, submit_correction
from lobewise_worker import job
from tests.support import stores
from tests.support.chests import DENSE, Chest
from tests.support.gateway import models_from, series_of


def test_a_correction_takes_the_stored_masks_unless_they_are_damaged(tmp_path, monkeypatch):
    chest = Chest().ball((60, 0, 60), 12).ball((-60, 30, 20), 8, DENSE).add_noise(20)
    found, runs = replace(chest.segmentation(), warnings=("A fissure is unclear.",)), []

    def segment(volume, _):
        runs.append(1)
        image = Volume(resample_linear(volume.hu, volume.grid, chest.grid), chest.grid)
        return replace(found, image=image)

    monkeypatch.setattr(job, "segment", segment)
    store = stores.open_store(tmp_path)
    uid = stores.receive(store, series_of(found))

    shipped = models_from(None)
    upgraded = replace(shipped, networks=replace(shipped.networks, versions={"lobes": "newer"}))

    def work(models=upgraded):
        stores.age(store, uid, stores.QUIET_S)
        job.run_job(models, store, leases.claim(store, "worker"))
        return stores.report_of(store, uid)

    def correct(x_y_z_mm, radius_mm):
        drawn = Chest().ball(x_y_z_mm, radius_mm)
        write_nifti(tmp_path / "mask.nii", drawn.lesions, drawn.grid)
        submit_correction(store, uid, stores.study(store, uid).version, tmp_path / "mask.nii", "a")
        return work()

    first = work(shipped)
    shutil.rmtree(view_folder(store, uid))
    assert correct((60, 0, 60), 12).lungs.consolidation_ml == 0
    # A mask with one label takes its consolidation from the networks where the last mask has none.
    restored = correct((-60, 30, 20), 8)
    assert restored.lungs.consolidation_ml == first.lungs.consolidation_ml > 0
    assert restored.lobes.right_middle.volume_ml == first.lobes.right_middle.volume_ml
    assert "A fissure is unclear." in restored.warnings
    assert restored.provenance.networks == shipped.networks.versions
    assert len(runs) == 1

    masks = np.memmap(view_folder(store, uid).with_name("masks.npz"), mode="r+")
    masks[len(masks) // 2] ^= 1
    again = correct((-60, 30, 20), 8)
    assert (again.lungs, again.provenance.networks) == (restored.lungs, {"lobes": "newer"})
    assert len(runs) == 2

    retry(store, uid, "operator")
    assert work().lungs == restored.lungs
    assert len(runs) == 3
