"""What release 0.1.0 stored opens whole, and works. freeze.py says what the archive holds."""

import json
import shutil
import tarfile
from contextlib import ExitStack
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psycopg
import pytest
from pydicom import dcmread
from typer.testing import CliRunner

from lobewise.segmentation.networks import load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.volume.resample import resample_mask
from lobewise_cli.main import app
from lobewise_services.delivery.courier import deliver_due
from lobewise_services.studies import leases
from lobewise_services.studies.forms import form_path
from lobewise_services.studies.sites import check_sites
from lobewise_worker.job import run_job
from tests.support import stores
from tests.support.dicom import phantom
from tests.support.gateway import Gateway, models_from, path
from tests.support.peers import Pacs
from tests.support.servers import Postgres


@pytest.fixture(scope="module")
def release(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


def restore(server: Postgres, dump: Path) -> str:
    with psycopg.connect(server.url()) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        connection.execute(dump.read_text())
    return server.url()


@pytest.fixture(params=["sqlite", "postgresql"])
def old(request, release, tmp_path):
    """Today's gateway on a copy of the released data, with what the release answered."""
    folder = shutil.copytree(release / request.param, tmp_path / "site")
    settings = {"models_dir": release / "models"}
    if request.param == "postgresql":
        settings["database_url"] = restore(request.getfixturevalue("postgres"), folder / "dump.sql")
    with ExitStack() as running:
        pacs = running.enter_context(Pacs())
        gateway = Gateway(folder, destinations=[pacs.destination()], **settings)
        check_sites(gateway.store)  # As each role does when it starts.
        running.enter_context(gateway)
        stored = json.loads((folder / "stored.json").read_text())
        reader = gateway.client(stored["tokens"]["reader"])
        yield SimpleNamespace(
            gateway=gateway, store=gateway.store, pacs=pacs, reader=reader, **stored
        )


def as_far_as(new, old):
    """`new` without the fields that later releases have added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: as_far_as(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(as_far_as, new, old))
    return new


def signed_files(old) -> dict[str, str]:
    files = {n: form_path(old.store, old.uid, n, old.signed_version) for n in old.signed_files}
    return {name: sha256(file.read_bytes()).hexdigest() for name, file in files.items()}


def test_studies_reports_the_viewer_and_tokens_answer_as_they_did(old):
    for route, answer in old.answers.items():
        assert as_far_as(old.reader.get(route).json(), answer) == answer, route
    for route, digest in old.slices.items():
        assert sha256(old.reader.get(route).content).hexdigest() == digest
    signed = stores.report_of(old.store, old.uid)
    assert signed.verification.name == "Reader One"
    assert signed.provenance.mask_corrected
    assert signed.change.study_instance_uid == old.prior
    assert old.reader.get(path(old.uid)).json()["outcome"] == "COVID-19"
    assert not old.reader.get(path(old.uid, "identity")).json()["comparison_outdated"]
    for token, status in [("other_site", 404), ("revoked", 401)]:
        assert old.gateway.client(old.tokens[token]).get(path(old.uid)).status_code == status


def test_a_new_study_and_a_correction_find_the_stored_site_and_patient(old):
    patient = {"PatientID": "P1", "IssuerOfPatientID": "north", "PatientBirthDate": "19600102"}
    new = stores.reported(old.store, stores.new_series(StudyDate="20250101", **patient))
    assert old.reader.get(path(new, "report")).json()["change"]["study_instance_uid"] == old.uid

    copies = [dcmread(file) for file in stores.stored_files(old.store, old.prior)]
    stores.receive(old.store, copies)
    assert stores.study(old.store, old.prior).status == "reported"
    stores.receive(old.store, stores.changed(copies, PatientID="P2"))
    assert stores.reissued(old.store, old.prior).patient.id == "P2"
    assert dcmread(form_path(old.store, old.prior, "seg.dcm")).PatientID == "P2"
    assert stores.report_of(old.store, old.uid).change is None
    assert signed_files(old) == old.signed_files


def test_forms_that_were_never_asked_for_are_drawn(old):
    for uid, version in [(old.prior, 1), (old.uid, old.signed_version - 1)]:
        forms = {
            name: old.reader.get(path(uid, f"{name}?version={version}")).raise_for_status().content
            for name in ("report.pdf", "sr.dcm", "seg.dcm", "features.csv")
        }
        assert forms["report.pdf"].startswith(b"%PDF")
        assert b"original_shape_" in forms["features.csv"]
        for name in ("sr.dcm", "seg.dcm"):
            assert dcmread(BytesIO(forms[name])).StudyInstanceUID == uid


def test_a_signed_version_can_be_had_as_hl7_and_fhir(old):
    message, bundle = (
        old.reader.get(path(old.uid, f"{name}?version={old.signed_version}"))
        for name in ("report.hl7", "report.fhir.json")
    )
    assert "|CT|F|" in message.text
    assert "|lungs.change.lesion_ml^" in message.text
    assert bundle.json()["entry"][0]["resource"]["status"] == "final"


def test_an_unsigned_pdf_is_drawn_again_and_an_sr_that_may_be_in_a_pacs_is_not(old):
    folder = old.store.folder(stores.study(old.store, old.prior).folder).version(1)
    folder.mkdir(parents=True, exist_ok=True)
    for name, kept in [("report.pdf", False), ("sr.dcm", True)]:
        (folder / name).write_bytes(b"as it was drawn then")
        served = old.reader.get(path(old.prior, f"{name}?version=1")).content
        assert (served == b"as it was drawn then") is kept
    text = old.reader.get(path(old.prior, "report.txt?version=1")).text
    assert "FINDINGS" in text
    assert "probability" not in text


def test_the_pending_deliveries_go_out(old):
    deliver_due(old.store, old.store.settings.destinations[0])
    for uid in (old.prior, old.uid):
        assert old.pacs.modalities(uid) == ["SEG", "SR", "DOC"]
        assert old.reader.get(path(uid)).json()["deliveries"][-1]["state"] == "delivered"
    assert signed_files(old) == old.signed_files


def test_the_automatic_and_the_corrected_masks_can_each_be_restored(old):
    for version in (1, old.signed_version):
        route = path(old.uid, f"masks/restore?version={version}")
        old.reader.post(route, headers={"If-Match": "*"}).raise_for_status()
        stores.age(old.store, old.uid, stores.QUIET_S)
        models = models_from(old.store.settings.models_dir)
        run_job(models, old.store, leases.claim(old.store, "worker"))
        then, now = (stores.report_of(old.store, old.uid, each) for each in (version, None))
        assert now.provenance.mask_corrected == then.provenance.mask_corrected == (version > 1)
        for field in ("volume_ml", "ground_glass_ml", "consolidation_ml"):
            assert getattr(now.lungs, field) == getattr(then.lungs, field)


def test_a_further_correction_keeps_the_lobes_and_the_signed_files(old):
    for uid in (old.uid, old.prior):  # One was corrected before, and one never was.
        before = old.reader.get(path(uid, "report")).json()
        point = dict(zip("xyz", before["lesions"][-1]["point_mm"], strict=True))
        dropped_ml = old.reader.get(path(uid, "view/lesion"), params=point).json()["volume_ml"]
        old.reader.delete(path(uid, "lesions"), params=point, headers={"If-Match": "*"})
        stores.age(old.store, uid, stores.QUIET_S)
        models = models_from(old.store.settings.models_dir)
        run_job(models, old.store, leases.claim(old.store, "worker"))

        after = old.reader.get(path(uid, "report")).json()
        assert (after["version"], after["update_error"]) == (before["version"] + 1, None)
        assert len(after["lesions"]) == len(before["lesions"]) - 1
        left_ml = before["lungs"]["lesion_ml"] - dropped_ml
        assert after["lungs"]["lesion_ml"] == pytest.approx(left_ml, abs=0.11)
        for name, lobe in before["lobes"].items():
            assert after["lobes"][name]["volume_ml"] == lobe["volume_ml"]
        assert after["reader"]["signs"] == before["reader"]["signs"]
        for score in ("combined", "radiomics_only", "texture_forest"):  # The released model files.
            assert after["scores"][score]["classes"]["negative"] == "influenza"
        assert 0 <= after["scores"]["texture_forest"]["probability"] <= 1
    assert signed_files(old) == old.signed_files
    route = path(old.uid, f"report.pdf?version={old.signed_version}")
    assert sha256(old.reader.get(route).content).hexdigest() == old.signed_files["report.pdf"]


def test_fitted_models_score_as_they_did(release):
    arguments = ["score", str(release / "case.json"), "--models-dir", str(release / "models")]
    scores = json.loads(CliRunner().invoke(app, arguments).stdout)
    then = json.loads((release / "scores.json").read_text())
    for name in ("signs_only", "pcr_radiological", "pcr_clinical"):
        for field in ("probability", "range", "verdict", "cutoff", "classes"):
            assert scores[name][field] == then[name][field]
    auc = json.loads((release / "models" / "validation.json").read_text())["signs_only"]["auc"]
    assert scores["signs_only"]["validation"]["auc"] == pytest.approx(auc, abs=1e-4)


def test_each_bundle_opens_and_the_lesion_network_finds_the_lesions(release):
    blank = load_networks(release / "blank-weights", "cpu")
    assert not blank.lungs.head.weight.any()
    assert not blank.lobes.head.weight.any()

    chest = phantom()
    found = segment(chest.volume, load_networks(release / "weights", "cpu"))
    ours = resample_mask(found.lesions, found.image.grid, chest.volume.grid) > 0
    true = chest.lesions > 0
    assert 2 * np.sum(ours & true) / (ours.sum() + true.sum()) > 0.7


def test_a_stored_study_is_found_by_search(old):
    name = old.reader.get(path(old.uid)).json()["patient_name"]
    assert name
    found = old.reader.get("/api/v1/studies", params={"search": name.swapcase()}).json()["items"]
    assert old.uid in [each["study_instance_uid"] for each in found]
