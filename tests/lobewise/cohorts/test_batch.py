"""Batches of small chests."""

import csv
import gc
import json
import os
import re
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk

import lobewise
from lobewise import resumable
from lobewise.cohorts.folders import Entry, find_scans
from lobewise.cohorts.tables import Join
from lobewise.errors import DeclinedError
from lobewise.fitting.options import FitOptions, silently
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.table import read_table
from lobewise.phantom.series import make_datasets
from lobewise.profiles.table import read_features
from lobewise.radiomics import extract, extract_labels
from lobewise.radiomics.names import FEATURE_NAMES
from lobewise.volume.nifti import write_nifti
from tests.support import dicom
from tests.support.small_scans import small_scan, small_series, use_true_masks

PARAMS = {"setting": {"binWidth": 10}, "featureClass": {"glcm": ["Contrast"]}}


@pytest.fixture(scope="module")
def models():
    return lobewise.load_models()


@pytest.fixture
def segmented(monkeypatch):
    return use_true_masks(monkeypatch)


@pytest.fixture
def batch(models, segmented, tmp_path):
    def run(source, **options):
        options = {"models": models, "progress": False} | options
        return lobewise.batch(tmp_path / source, tmp_path / "out", **options)

    return run


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def nifti(path, seed=0, slices=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    volume, part = small_scan(seed), (slice(slices), slice(None), slice(None))
    write_nifti(path, volume.hu[part], volume.grid.crop(part))


def test_every_entry_gets_a_row_and_fit_takes_the_table_as_it_is(batch, tmp_path):
    scans = tmp_path / "scans"
    small_series(scans / "a", PatientID="007", PatientAge="054Y", PatientSex="F")
    small_series(scans / "child", 1, PatientID="ANON", PatientAge="009Y")
    nifti(scans / "=<b>.nii", 2)
    nifti(scans / "cut.nii.gz", 3, slices=50)
    (scans / "broken.nii").write_bytes(b"half a download")
    (scans / "empty").mkdir()
    labels = "Patient ID;Diagnosis;Halo sign;Consolidation;CRP;dose\n7;COVID-19;yes;no;1,250;2,5\n"
    others = "".join(f"{name};influenza;;;;1,125\n" for name in ("=<b>", "child", "cut", "absent"))
    (tmp_path / "labels.csv").write_text(labels + others)

    result = batch("scans", join=tmp_path / "labels.csv")
    assert result.counts == {"analysed": 2, "partial": 1, "child": 1, "declined": 2}
    assert result.notes == ["Rows of labels.csv that match no scan: '6'."]
    rows = {row["scan"]: row for row in rows_of(result.table)}
    assert list(rows) == ["'=<b>.nii", "a", "broken.nii", "child", "cut.nii.gz", "empty"]
    assert "not NIfTI" in rows["broken.nii"]["scan_note"]
    assert rows["cut.nii.gz"]["lesion_percent"] == ""
    a, folder = rows["a"], tmp_path / "out" / "scans" / "a"
    report = json.loads((folder / "report.json").read_text())
    assert float(a["lesion_percent"]) == report["lungs"]["lesion_percent"] > 0
    assert float(a["left_lower_perc15_hu"]) == report["lobes"]["left_lower"]["perc15_hu"]
    features = read_features(folder / "features.csv")
    assert [float(a[name]) for name in FEATURE_NAMES] == [features[n] for n in FEATURE_NAMES]
    said = ("halo", "consolidation", "rounded_consolidation", "c_reactive_protein", "age", "sex")
    assert [a[name] for name in said] == ["true", "false", "false", "1.25", "54.0", "female"]
    assert (a["patient_id"], rows["child"]["dose"]) == ("007", "1.125")

    notes = []
    cohort = build_cohort(read_table(result.table, FitOptions("Diagnosis"), notes), notes)
    assert (cohort.counts, cohort.radiomics.size, cohort.texture.size) == ((1, 1), 1316, 14)
    assert "names are unknown: 'dose'." in " ".join(notes)
    slices = read_table(tmp_path / "out" / "slices.csv", FitOptions("Diagnosis"), [])
    assert len(build_cohort(slices, []).images.patient) >= 4

    page = result.page.read_text()
    assert "<b>.nii" not in page
    pictures = re.findall(r'<img src="([^"]+)"', page)
    assert (len(pictures), pictures[0]) == (4, "scans/cut/thumbnail.jpg")
    assert all((tmp_path / "out" / picture).is_file() for picture in pictures)


def test_a_batch_resumes_and_does_again_only_what_changed(batch, segmented, tmp_path):
    for seed, name in enumerate(("p1/ct.nii", "p2/ct.nii")):
        nifti(tmp_path / name, seed)
    (tmp_path / "list.csv").write_text("Scans of May\n\nPath\np1\\ct.nii\np2/ct.nii\nlost.nii\n")

    def interrupt(stage, done, total):
        if done == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        batch("list.csv", progress=interrupt)
    first = batch("list.csv").table.read_bytes()
    assert batch("list.csv").table.read_bytes() == first
    assert len(segmented) == 2
    os.utime(tmp_path / "p2/ct.nii", (0, 0))
    assert batch("list.csv").counts == {"analysed": 2, "declined": 1}
    assert len(segmented) == 3
    (tmp_path / "p2/ct.nii").write_bytes(b"")
    assert batch("list.csv").counts == {"analysed": 1, "declined": 2}
    assert not (tmp_path / "out/scans/p2_ct").exists()
    with pytest.raises(DeclinedError, match="overwrite their own input"):
        batch("out/results.csv")
    with pytest.raises(DeclinedError, match="overwrite their own input"):
        batch("out/scans")


def test_a_scan_that_raises_or_kills_the_process_does_not_stop_the_rest(
    tmp_path, models, monkeypatch
):
    record, left_by_a_kill = tmp_path / "record.json", []

    def analyze(*_):
        left_by_a_kill.append(record.read_bytes())
        raise MemoryError

    monkeypatch.setattr(resumable, "analyze", analyze)
    for _ in range(resumable.MAX_CRASHES):
        assert "MemoryError" in resumable.measure_once(tmp_path, None, models, record, "k").reason
        record.write_bytes(left_by_a_kill[-1])
    assert "process died" in resumable.measure_once(tmp_path, None, models, record, "k").reason
    assert len(left_by_a_kill) == resumable.MAX_CRASHES


def test_an_archives_nesting_gives_one_entry_for_each_study(tmp_path):
    def series(folder, study, patient="1"):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        for image in make_datasets(dicom.block(), StudyInstanceUID=study, PatientID=patient):
            (tmp_path / folder / image.SOPInstanceUID).write_bytes(dicom.encode(image))

    series("TCIA/P1/2020/lung", "1.1")
    series("TCIA/P1/2020/soft", "1.1")
    series("TCIA/P1/2021/lung", "1.2")
    series("mixed", "1.3")
    series("mixed", "1.4", "2")
    series("one/DICOM/S1", "1.5")
    series(".", "1.6")
    series("out/scans/x", "1.7")
    for name in (
        "files/a.nii.gz",
        "files/b.mhd",
        "files/b.raw",
        "p9/ct.nrrd",
        ".DS_Store",
        "x.txt",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = {entry.name: entry.scan for entry in find_scans(tmp_path, tmp_path / "out", silently)}
    assert set(found) == {
        *("TCIA/P1/2020", "TCIA/P1/2021/lung", "mixed/1.3", "mixed/1.4", "one", "1.6"),
        *("files/a.nii.gz", "files/b.mhd", "p9", "x.txt"),
    }
    assert (len(found["mixed/1.4"]), found["p9"].name) == (24, "ct.nrrd")


def test_memory_does_not_grow_with_the_scans_features(batch, tmp_path, monkeypatch):
    nifti(tmp_path / "ct.nii")
    analysis = lobewise.analyze(tmp_path / "ct.nii")
    monkeypatch.setattr(resumable, "analyze", lambda *_: analysis)
    for step in ("write_outputs", "write_thumbnail"):
        monkeypatch.setattr(f"lobewise.cohorts.batch.{step}", lambda *_: None)

    def peak(count):
        (tmp_path / "list.csv").write_text(
            "scan\n" + "".join(f"{'./' * n}ct.nii\n" for n in range(count))
        )
        gc.collect()
        tracemalloc.start()
        assert batch("list.csv").counts == {"analysed": count}
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    # One scan's features alone take over 100 kB.
    assert (peak(25) - peak(5)) / 20 < 20e3


def test_regions_and_the_processed_image_reproduce_the_features(segmented, models, tmp_path):
    nifti(tmp_path / "ct.nii")
    result, out = lobewise.analyze(sitk.ReadImage(tmp_path / "ct.nii"), models), tmp_path / "out"
    assert result.save(out, regions=True, processed=True) == []
    image = out / "processed/image.nii.gz"
    again = extract(image, out / "processed/lesions.nii.gz")
    assert again == {name: result.features[name] for name in FEATURE_NAMES}

    rows, lesions = rows_of(out / "regions.csv"), result.report.lesions
    assert [row["region"] for row in rows] == ["lobe"] * 5 + ["lesion"] * len(lesions)
    for row in rows:
        volume_ml = float(row["original_shape_VoxelVolume"]) / 1000
        assert volume_ml == pytest.approx(float(row["volume_ml"]), abs=0.06)
    numbers = sitk.ReadImage(out / "lesion_numbers.nii.gz")
    assert numbers.GetSize() == result.volume.hu.shape[::-1]
    assert [numbers[numbers.TransformPhysicalPointToIndex(one.point_mm)] for one in lesions] == [
        one.id for one in lesions
    ]
    last = extract_labels(image, out / "processed/lesion_numbers.nii.gz")[-1]
    np.testing.assert_equal(
        [float(rows[-1][n]) for n in FEATURE_NAMES], [last[n] for n in FEATURE_NAMES]
    )

    result.save(out, params=PARAMS)
    (own,) = extract(tmp_path / "ct.nii", out / "lesions.nii.gz", PARAMS).values()
    assert read_features(out / "custom_features.csv") == {"custom_original_glcm_Contrast": own}
    assert not (out / "processed").exists()
    assert not (out / "regions.csv").exists()

    assert 100 < len(repr(result)) == len(str(result)) < 1500
    assert '<img height="220"' in result._repr_html_()


def test_a_parameter_files_features_take_the_standard_ones_place_under_other_names(batch, tmp_path):
    nifti(tmp_path / "scans/ct.nii")
    (row,) = rows_of(batch("scans", params=PARAMS, regions=True).table)
    assert float(row["custom_original_glcm_Contrast"]) > 0
    assert "original_glcm_Contrast" not in row
    regions = rows_of(tmp_path / "out/regions.csv")
    assert {(r["scan"], bool(r["custom_original_glcm_Contrast"])) for r in regions} == {
        ("ct.nii", True)
    }


@pytest.mark.parametrize(
    ("heading", "patient_id", "diagnosis"),
    [
        ("patient", "ANON", "a"),
        ("patient", "001", "a"),
        ("patient", "2", None),
        ("scan", "2", "a"),
        ("DICOM ID", "2", "b"),
    ],
)
def test_a_scan_never_gets_another_patients_diagnosis(tmp_path, heading, patient_id, diagnosis):
    (tmp_path / "labels.csv").write_text(f"Ct,{heading},diagnosis\n31,1,a\n1,2,b\n")
    join = Join(tmp_path / "labels.csv", None, [])
    entry = join.added_to(Entry("export/1", tmp_path), {"patient_id": patient_id})
    assert entry.cells.get("diagnosis") == diagnosis
    assert ("Patient ID another" in " ".join(join.notes())) == (diagnosis is None)


def test_a_joined_table_may_have_a_total_other_accents_or_no_rows(tmp_path):
    (table := tmp_path / "labels.csv").write_text("scan,SpO2\nZo\u00eb,95\nb,90\n,185\n", "utf-8")
    entry = Entry("Zoe\u0308.nii.gz", tmp_path)
    assert Join(table, None, []).added_to(entry, {}).answers == {"oxygen_saturation": 95}
    table.write_text("scan,SpO2\n")
    assert Join(table, None, []).added_to(entry, {}).answers == {}


def test_a_users_column_under_the_name_of_a_measurement_is_kept_beside_it(tmp_path):
    (table := tmp_path / "labels.csv").write_text("scan,Contrast\na,yes\n")
    entry = Join(table, None, notes := []).added_to(Entry("a", tmp_path), {})
    assert (entry.cells, len(notes)) == ({"given_Contrast": "yes"}, 1)
