"""Corrections and recompression as Orthanc and DCMTK really make them."""

import subprocess

from tests.support.dicom import save
from tests.support.environment import program
from tests.support.peers import storescu_command
from tests.support.stores import changed, new_series, reissued, reported, stored_files, study


def test_dcmtk_recompresses_and_corrects_a_study_with_one_odd_slice(connect, our_port, tmp_path):
    store, series = connect("orthanc-move").store, new_series(PatientName="Müller^Jo")
    uid = reported(store, series[:10], forms=True)
    series[0].PixelData = series[1].PixelData
    files = save(series, tmp_path / "again")
    for file in files:
        subprocess.run([program("dcmconv"), "+L1", file, file], check=True)
        subprocess.run([program("dcmcjpeg"), file, file], check=True)
    send = storescu_command(our_port, tmp_path / "again", "-xs")
    subprocess.run(send, check=True)
    folder = store.folder(study(store, uid).folder)
    assert (len(stored_files(store, uid)), len(list(folder.aside.iterdir()))) == (12, 1)
    assert (study(store, uid).amendment, study(store, uid).patient_name) == (None, "Müller^Jo")

    subprocess.run([program("dcmodify"), "-nb", "-m", "PatientID=RIGHT", *files], check=True)
    subprocess.run(send, check=True)
    assert (study(store, uid).patient_id, study(store, uid).held) == ("RIGHT", False)


def test_orthanc_transcodes_and_corrects_a_study(connect):
    site, series = connect("orthanc-move"), new_series(PatientName="Müller^Jo")
    store, http = site.store, site.archive.http
    uid = reported(store, series, forms=True)
    site.archive.add(changed(series))
    instances = http.get("/instances").json()

    def send_again(**replace: str) -> None:
        kept = ["StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"]
        edit = {"Replace": replace, "Keep": kept, "Force": True}
        edit["Transcode"] = "1.2.840.10008.1.2.4.80"
        edited = [
            http.post(f"/instances/{x}/modify", json=edit).raise_for_status() for x in instances
        ]
        ids = [http.post("/instances", content=each.content).json()["ID"] for each in edited]
        http.post("/modalities/lobewise/store", json=ids).raise_for_status()

    send_again(RetrieveAETitle="ORTHANC")
    assert study(store, uid).status == "reported"
    send_again(PatientID="RIGHT", AccessionNumber="B2")
    report = reissued(store, uid)
    assert (report.patient.id, report.study.accession_number) == ("RIGHT", "B2")
    assert report.patient.name == "Müller^Jo"
