"""The command and the service choose the same series, whatever the pixels show."""

from itertools import product

import pytest

from lobewise import analysis
from lobewise.errors import DeclinedError
from lobewise.segmentation.result import Coverage
from lobewise_services.store.tables import Status
from lobewise_services.studies import leases
from lobewise_worker import job
from tests.support import stores
from tests.support.chests import Chest
from tests.support.dicom import save
from tests.support.gateway import models_from

NO_LUNGS = None
BEST_FIRST = [Coverage.WHOLE, Coverage.SLIVER_MISSING, Coverage.PARTIAL, NO_LUNGS]


@pytest.mark.parametrize(("thin", "thick"), list(product(BEST_FIRST, repeat=2)))
def test_the_better_ranked_series_yields_only_to_more_lung(thin, thick, tmp_path, monkeypatch):
    shown, chest = {"1.2.1": thin, "1.2.2": thick}, Chest()

    def segment(volume, _):
        if (coverage := shown[volume.source.series_instance_uid]) is NO_LUNGS:
            raise DeclinedError("no lungs were found in the scan")
        return chest.segmentation(coverage)

    monkeypatch.setattr(analysis, "segment", segment)
    monkeypatch.setattr(job, "segment", segment)
    files = stores.new_series(40, 1.25, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.1")
    files += stores.new_series(20, 2.5, StudyInstanceUID="1.2", SeriesInstanceUID="1.2.2")
    save(files, tmp_path / "scan")
    store, models = stores.open_store(tmp_path), models_from(None)
    uid = stores.receive(store, files)
    while stores.age(store, uid, stores.QUIET_S).status is Status.QUEUED:
        job.run_job(models, store, leases.claim(store, "worker"))

    if thin is thick is NO_LUNGS:
        assert stores.study(store, uid).status is Status.SKIPPED
        with pytest.raises(DeclinedError, match="no lungs"):
            analysis.analyze(tmp_path / "scan", models)
    else:
        expected = "1.2.2" if BEST_FIRST.index(thick) < BEST_FIRST.index(thin) else "1.2.1"
        assert stores.report_of(store, uid).series_instance_uid == expected
        assert analysis.analyze(tmp_path / "scan", models).report.series_instance_uid == expected
