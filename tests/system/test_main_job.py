"""`lobewise serve` between real peers, with the shipped networks."""

import json
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
from pydicom import dcmread
from pydicom.uid import generate_uid

from lobewise.phantom.series import make_datasets
from lobewise.volume.nifti import write_nifti
from lobewise_services.delivery.transports import send_by_stow
from lobewise_services.settings import StowDestination
from tests.support.dicom import dose_report, encode, head, phantom, save, scout, screenshot
from tests.support.environment import DATA, free_port, needs_data, wait_until
from tests.support.peers import send, storescu_command
from tests.support.servers import Orthanc
from tests.support.service import Service

NAME = "Müller^Zoë"


@pytest.fixture(scope="module")
def orthanc():
    with Orthanc() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, orthanc):
    address = {"ae_title": orthanc.ae_title, "host": "127.0.0.1", "port": orthanc.port}
    destination = {"kind": "dicom", "name": "orthanc", "site": orthanc.ae_title, **address}
    folder = tmp_path_factory.mktemp("serve")
    peers = {"destinations": [destination], "sources": [destination]}
    with Service(folder, quiet_s=3, log_level="DEBUG", **peers) as running:
        yield running


def chest(burden=1.0, **attributes):
    identity = {"StudyInstanceUID": generate_uid(), "PatientName": NAME}
    return make_datasets(phantom(burden=burden).volume, **identity | attributes)


def test_orthanc_forwards_a_study_and_gets_the_sr_seg_and_pdf_back(service, orthanc):
    slices = chest()
    uid = slices[0].StudyInstanceUID
    others = [
        make(StudyInstanceUID=uid, PatientName=NAME) for make in (scout, screenshot, dose_report)
    ]
    for dataset in others + slices:
        study = orthanc.http.post("/instances", content=encode(dataset)).json()["ParentStudy"]
    node = ["LOBEWISE", "127.0.0.1", service.dicom_port]
    orthanc.http.put("/modalities/lobewise", json=node).raise_for_status()
    orthanc.http.post("/modalities/lobewise/store", json=[study]).raise_for_status()

    report, truth = service.report(uid), phantom()
    lung_ml = np.count_nonzero(truth.lobes) * truth.volume.grid.voxel_ml
    assert report["lungs"]["volume_ml"] == pytest.approx(lung_ml, rel=0.15)
    assert all(lobe["volume_ml"] > 0 for lobe in report["lobes"].values())
    assert report["lungs"]["lesion_ml"] > 0
    assert [series["used"] for series in service.study(uid)["series"]].count(True) == 1

    wait_until(lambda: service.study(uid)["deliveries"][0]["state"] == "delivered")
    instances = orthanc.http.get(f"/studies/{study}/instances").json()
    files = (orthanc.http.get(f"/instances/{each['ID']}/file").content for each in instances)
    sent = {each.SOPInstanceUID for each in others + slices}
    held = [dcmread(BytesIO(file)) for file in files]
    results = {each.Modality: each for each in held if each.SOPInstanceUID not in sent}
    assert results.keys() == {"SR", "SEG", "DOC"}
    assert len({each.SeriesInstanceUID for each in results.values()}) == 3
    assert {str(each.PatientName) for each in results.values()} == {NAME}
    assert results["DOC"].EncapsulatedDocument.startswith(b"%PDF")

    # A rule that forwards everything sends our results back, and the images with them.
    orthanc.http.post("/modalities/lobewise/store", json=[study]).raise_for_status()
    settled = service.wait_for(uid, "reported")
    assert (settled["version"], len(settled["series"]), len(settled["deliveries"])) == (1, 7, 1)


def test_the_prior_is_fetched_and_a_correction_reaches_the_pacs(service, orthanc):
    node = ["LOBEWISE", "127.0.0.1", service.dicom_port]
    orthanc.http.put("/modalities/lobewise", json=node).raise_for_status()
    prior, slices = (chest(0, PatientID="ID-4711", StudyDate=f"2023010{day}") for day in (1, 9))
    orthanc.add(prior)
    uid = slices[0].StudyInstanceUID
    send(service.dicom_port, slices, ae_title=orthanc.ae_title)
    assert service.report(uid, 2)["change"]["days"] == 8
    fetched = service.study(prior[0].StudyInstanceUID)
    assert (fetched["fetched"], fetched["deliveries"]) == (True, [])
    again = run(service, "fetch", "--from", "2023-01-01", "--to", "2023-01-02")
    assert (again.returncode, again.stdout) == (0, "Studies already here: 1.\n")

    wait_until(lambda: service.study(uid)["deliveries"][-1]["state"] == "delivered")
    for each in slices:
        each.PatientID = "RIGHT"
    assert set(send(service.dicom_port, slices, ae_title=orthanc.ae_title)) == {0}
    report = service.report(uid, 3)
    assert (report["patient"]["id"], report["change"]) == ("RIGHT", None)
    assert "2 to orthanc" in report["warnings"][-1]
    wait_until(lambda: service.study(uid)["deliveries"][-1]["state"] == "delivered")
    query = {"Level": "Series", "Query": {"PatientID": "RIGHT"}}
    assert len(orthanc.http.post("/tools/find", json=query).json()) == 3


def test_a_readers_mask_is_measured_and_outlasts_late_slices(service, tmp_path):
    slices = chest(burden=0)
    uid = slices[0].StudyInstanceUID
    send(service.dicom_port, slices[2:])
    clear = service.report(uid)
    assert not clear["provenance"]["mask_corrected"]
    assert clear["lungs"]["lesion_percent"] < 1

    truth = phantom(burden=0)
    drawn = (truth.lobes == 4).astype(np.uint8) * 2
    write_nifti(tmp_path / "mask.nii.gz", drawn, truth.volume.grid)
    route = f"/api/v1/studies/{uid}"
    headers = {"If-Match": service.http.get(f"{route}/report").headers["ETag"]}
    headers["Content-Type"] = "application/octet-stream"
    mask = (tmp_path / "mask.nii.gz").read_bytes()
    service.http.put(f"{route}/lesions", content=mask, headers=headers).raise_for_status()
    drawn_ml = pytest.approx(np.count_nonzero(drawn) * truth.volume.grid.voxel_ml, rel=0.03)
    assert service.report(uid, 2)["lungs"]["consolidation_ml"] == drawn_ml

    send(service.dicom_port, slices[:2])
    late = service.report(uid, 3)
    assert (late["series"]["slice_count"], late["predecessor"]["version"]) == (len(slices), 2)
    assert late["provenance"]["mask_corrected"]
    assert late["lungs"]["consolidation_ml"] == drawn_ml


def test_a_series_that_pauses_in_mid_lung_makes_one_report(service):
    slices = chest(burden=0)
    uid, half = slices[0].StudyInstanceUID, len(slices) * 6 // 10
    send(service.dicom_port, slices[:half])
    service.wait_for(uid, "running")
    send(service.dicom_port, slices[half:])
    assert service.report(uid)["coverage"] == "whole"
    assert len(service.changes(uid)) == 1


def test_what_is_not_a_chest_is_skipped_with_its_reason(service):
    studies = {
        "localizer": [scout()],
        "dose report": [dose_report()],
        "no lungs": make_datasets(head()),
    }
    for files in studies.values():
        assert set(send(service.dicom_port, files)) == {0}
    for words, files in studies.items():
        reason = service.wait_for(files[0].StudyInstanceUID, "skipped")["reason"]
        assert words.lower() in reason.lower()


def test_a_stow_delivery_is_taken_by_a_real_stow_server(service, tmp_path):
    files = [dose_report(PatientID="BY-STOW")]
    url, key = f"{service.http.base_url}/dicomweb/studies", service.http.headers["Authorization"]
    archive = StowDestination(kind="stow", name="self", site="*", url=url, authorization=key)
    send_by_stow(archive, save(files, tmp_path))
    assert service.wait_for(files[0].StudyInstanceUID, "skipped")["patient_id"] == "BY-STOW"


@needs_data
def test_a_real_chest_from_dcmtk_gets_every_part_of_a_report(service):
    folder = DATA / "dicom" / "covid-chest"
    subprocess.run(storescu_command(service.dicom_port, folder, "-xs"), check=True)
    uid = dcmread(next(folder.iterdir())).StudyInstanceUID
    report = service.report(uid)
    assert report["series"]["slice_count"] == 248
    assert all(lobe["volume_ml"] > 50 for lobe in report["lobes"].values())
    assert report["signs"]["ground_glass"]["value"] is True
    assert 0 < report["scores"]["combined"]["trial"]["probability"] < 1
    assert service.http.get(f"/api/v1/studies/{uid}/features.csv").text.count(",") > 2 * 1316


def test_only_the_worker_loads_torch_or_numba_and_it_never_forks(service):
    def loads(role, library) -> bool:
        (process,) = service.find(role)
        return any(library in region.path for region in process.memory_maps())

    assert loads("worker", "libtorch")
    assert not service.find("worker")[0].children()
    for role in ("listener", "gateway", "scheduler"):
        assert not loads(role, "libtorch")
        assert not loads(role, "llvmlite")


def test_the_data_is_private_and_the_log_names_no_patient(service, tmp_path):
    files = [scout(PatientName=NAME, PatientID="ID-4711", SeriesInstanceUID="1.2.03.4")]
    save(files, tmp_path)
    subprocess.run(storescu_command(service.dicom_port, tmp_path), check=True)
    service.wait_for(files[0].StudyInstanceUID, "skipped")
    service.http.get("/api/v1/studies", params={"patient_id": "ID-4711"}).raise_for_status()
    for path in [service.data_dir, *service.data_dir.glob("studies/**/*.*")]:
        assert not path.stat().st_mode & 0o077
    lines = [json.loads(line) for line in service.log.read_text().splitlines() if line[0] == "{"]
    assert {"listener", "scheduler", "worker", "gateway"} <= {line["role"] for line in lines}
    for value in ("Zo", "ID-4711", "1.2.03.4", files[0].StudyInstanceUID):
        assert value not in service.log.read_text()


def run(service, *words, **settings) -> subprocess.CompletedProcess:
    command = [sys.executable, "-m", "lobewise_cli", *map(str, words)]
    environment = service.environment() | settings
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)


def test_health_tells_a_live_role_from_a_dead_one(service, tmp_path):
    assert run(service, "health", "worker").returncode == 0
    assert run(service, "health", "worker", "--data-dir", tmp_path).returncode == 1


def test_a_second_service_is_refused_with_the_cause(service):
    taken = run(service, "serve")
    assert (taken.returncode, "in use" in taken.stderr) == (3, True)
    shared = run(service, "serve", "--dicom-port", free_port(), "--http-port", free_port())
    assert (shared.returncode, "another `lobewise serve`" in shared.stderr) == (3, True)
