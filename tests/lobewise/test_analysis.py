import math
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

import lobewise
from lobewise.analysis import analyze, load_models, measure
from lobewise.errors import DeclinedError
from lobewise.forms.evidence import Evidence
from lobewise.forms.pdf import render_pdf
from lobewise.outputs import write_evidence, write_outputs
from lobewise.phantom.series import make_datasets, write_series
from lobewise.profiles.names import FEATURES
from lobewise.profiles.table import read_features
from lobewise.report.anatomy import Lobe
from lobewise.report.model import Report
from lobewise.segmentation.pipeline import segment
from lobewise.volume.model import Volume
from lobewise.volume.nifti import write_nifti
from lobewise.volume.reading import read_volume
from tests.support import dicom
from tests.support.chests import Chest
from tests.support.environment import DATA, needs_data

SPACING_MM = (1.4, 1.3, 2.0)
ALWAYS = {
    *("report.json", "report.pdf", "report.txt", "features.csv"),
    *("lobes.nii.gz", "lesions.nii.gz", "pleura.nii.gz"),
}
NEED_A_LESION = ("combined", "signs_only", "radiomics_only", "texture_forest")


@pytest.fixture(scope="module")
def models():
    return load_models()


@pytest.fixture(scope="module")
def phantom():
    return dicom.phantom(SPACING_MM)


@pytest.fixture(scope="module")
def study(phantom, tmp_path_factory):
    """A folder as a PACS exports it: the chest, with a scout and a dose report."""
    folder = tmp_path_factory.mktemp("study")
    shared = {"StudyInstanceUID": "2.25.1", "PatientID": "P1", "PatientAge": "054Y"}
    chest = make_datasets(phantom.volume, StudyDate="20210309", **shared)
    dicom.save([*chest, dicom.scout(**shared), dicom.dose_report(**shared)], folder)
    return folder


@pytest.fixture(scope="module")
def analysis(study):
    return lobewise.analyze(study)


@pytest.fixture(scope="module")
def out(analysis, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    write_outputs(analysis, folder)
    return folder


def dice(a, b):
    return 2 * np.count_nonzero(a & b) / (np.count_nonzero(a) + np.count_nonzero(b))


def slices(volume, part):
    box = (part, slice(None), slice(None))
    return Volume(volume.hu[box], volume.grid.crop(box))


def test_the_report_matches_the_phantom(analysis, phantom):
    report, voxel_ml = analysis.report, phantom.volume.grid.voxel_ml
    lung, lesion = np.count_nonzero(phantom.lobes), np.count_nonzero(phantom.lesions)
    assert report.lungs.volume_ml == pytest.approx(lung * voxel_ml, rel=0.05)
    assert report.lungs.lesion_percent == pytest.approx(100 * lesion / lung, abs=3)
    assert (report.version, report.status, report.coverage) == (1, "preliminary", "whole")
    assert (report.study_instance_uid, report.patient.age_years) == ("2.25.1", 54)
    assert report.study.performed_on.isoformat() == "2021-03-09"
    assert report.signs["bilateral"].value is True
    assert report.signs["tree_in_bud"].source == "unknown"


def test_every_feature_score_and_stage_is_there(analysis):
    assert set(analysis.features) == set(FEATURES)
    assert all(map(math.isfinite, analysis.features.values()))
    assert 2 <= len(analysis.texture_slices) <= 5
    assert all(0 < score.trial.probability < 1 for _, score in analysis.report.scores.items())
    provenance = analysis.report.provenance
    assert list(provenance.timings_s) == [
        *("read", "segment", "findings", "radiomics", "texture", "scores")
    ]
    assert (provenance.spacing_mm, provenance.smoothing_sigma_mm) == (1, 0.5)


def test_radiomics_covers_all_lesions_as_one_volume(analysis):
    volume_ml = analysis.features["original_shape_VoxelVolume"] / 1000
    assert volume_ml == pytest.approx(analysis.report.lungs.lesion_ml, abs=0.05)


def test_reference_models_name_no_diagnosis_and_need_no_reader(analysis):
    scores = analysis.report.scores
    for score in (getattr(scores, name) for name in NEED_A_LESION):
        assert (score.reference, score.verdict, score.unknown) == (True, None, ())
        assert score.cohort
        assert score.validation.auc
    assert scores.combined.radscore is not None
    assert scores.combined.signs_used


def test_outputs_read_back(analysis, out):
    assert {path.name for path in out.iterdir()} == ALWAYS | {"sr.dcm", "seg.dcm"}
    assert Report.model_validate_json((out / "report.json").read_bytes()) == analysis.report
    assert read_features(out / "features.csv") == analysis.features
    for name, modality in (("sr.dcm", "SR"), ("seg.dcm", "SEG")):
        dataset = pydicom.dcmread(out / name, stop_before_pixels=True)
        assert (dataset.Modality, dataset.StudyInstanceUID) == (modality, "2.25.1")


def test_masks_lie_on_the_input_grid(out, phantom):
    images = [sitk.ReadImage(out / name) for name in ("lobes.nii.gz", "lesions.nii.gz")]
    for image in images:
        assert image.GetSpacing() == pytest.approx(SPACING_MM)
        assert image.GetOrigin() == pytest.approx(phantom.volume.grid.affine[:3, 3], abs=1e-3)
    lobes, lesions = map(sitk.GetArrayFromImage, images)
    assert all(dice(lobes == lobe, phantom.lobes == lobe) > 0.7 for lobe in Lobe)
    assert dice(lesions != 0, phantom.lesions != 0) > 0.7
    assert lobes[lesions != 0].all()


def test_stored_evidence_is_enough_for_a_later_pdf(analysis, tmp_path):
    write_evidence(analysis, tmp_path)
    evidence = Evidence.model_validate_json((tmp_path / "evidence.json").read_bytes())
    assert render_pdf(analysis.report, evidence).startswith(b"%PDF")
    assert {path.name for path in tmp_path.iterdir()} == {
        "evidence.json",
        "features.csv",
        "seg.dcm",
    }


def test_a_nifti_with_its_own_mask_is_measured_by_that_mask(phantom, models, tmp_path):
    left_only = phantom.lesions * (phantom.lobes <= Lobe.LEFT_LOWER)
    write_nifti(tmp_path / "ct.nii", phantom.volume.hu, phantom.volume.grid)
    write_nifti(tmp_path / "mask.nii", left_only, phantom.volume.grid)
    analysis = analyze(tmp_path / "ct.nii", models, tmp_path / "mask.nii")
    report = analysis.report
    expected_ml = np.count_nonzero(left_only) * phantom.volume.grid.voxel_ml
    assert report.lungs.lesion_ml == pytest.approx(expected_ml, rel=0.02)
    assert (report.signs["bilateral"].value, report.provenance.mask_corrected) == (False, True)

    # The SR of another patient must not stay beside the new report.
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "sr.dcm").touch()
    write_outputs(analysis, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == ALWAYS


def test_cut_lungs_get_no_percentages_and_no_scores(phantom, models):
    cut = slices(phantom.volume, slice(80, None))
    analysis = measure(cut, segment(cut, models.networks), models)
    report = analysis.report
    assert (report.coverage, report.lungs.lesion_percent, analysis.features) == (
        "partial",
        None,
        {},
    )
    assert all(score.estimate is None and score.reason for _, score in report.scores.items())
    assert False not in [sign.value for sign in report.signs.values()]
    assert any("withheld" in warning for warning in report.warnings)


def test_a_series_without_lungs_gives_way_to_the_next(models, tmp_path):
    shared = {"StudyInstanceUID": "2.25.2", "PatientID": "P2"}
    lungless = dicom.block((300, 14, 18), (8, 8, 1.25))
    write_series(lungless, tmp_path / "a", SeriesDescription="Other", **shared)
    write_series(dicom.phantom(burden=0).volume, tmp_path / "b", SeriesDescription="Next", **shared)
    assert read_volume(tmp_path).source.series_description == "Other"
    assert analyze(tmp_path, models).report.series.description == "Next"


def test_no_lesion_means_no_radiomics_score(models, tmp_path):
    segmentation = Chest().ball((60, 0, 60), 3).segmentation()
    analysis = measure(segmentation.image, segmentation, models)
    scores = analysis.report.scores
    assert analysis.features == {}
    assert all("No lesion" in getattr(scores, name).reason for name in NEED_A_LESION)
    assert scores.pcr_radiological.estimate < 0.2
    write_outputs(analysis, tmp_path)
    assert read_features(tmp_path / "features.csv") == {}


@pytest.mark.parametrize(
    ("tags", "scored", "warned"),
    [
        ({"PatientAge": "017Y"}, False, False),
        (
            {"PatientAge": None, "PatientBirthDate": "20100101", "StudyDate": "20200101"},
            False,
            False,
        ),
        ({"PatientAge": "000D", "PatientBirthDate": None}, False, False),
        (
            {"PatientAge": "000Y", "PatientBirthDate": "20200101", "StudyDate": "20200101"},
            False,
            False,
        ),
        ({"PatientAge": "000Y", "PatientBirthDate": None}, True, False),
        ({"PatientAge": "018Y", "ContrastBolusAgent": "Iohexol"}, True, True),
        ({"PatientAge": None, "PatientBirthDate": "00000000", "StudyTime": None}, True, False),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_age_and_contrast(tags, scored, warned, models, tmp_path):
    write_series(dicom.block(), tmp_path, **tags)
    segmentation = Chest().ball((60, 0, 60), 12).add_noise(20).segmentation()
    volume = replace(segmentation.image, source=read_volume(tmp_path).source)
    report = measure(volume, segmentation, models).report
    assert {score.estimate is not None for _, score in report.scores.items()} == {scored}
    assert any("Contrast" in warning for warning in report.warnings) is warned
    assert report.lungs.lesion_ml > 7


@pytest.mark.parametrize(
    ("datasets", "reason"),
    [
        (lambda: [dicom.scout()], "(?i)localizer|scout"),
        (lambda: [dicom.dose_report()], "dose report"),
        (lambda: make_datasets(dicom.head()), "(?i)no lungs"),
    ],
    ids=["scout", "dose report", "head"],
)
def test_what_is_no_chest_ct_is_declined(datasets, reason, models, tmp_path):
    dicom.save(datasets(), tmp_path)
    with pytest.raises(DeclinedError, match=reason):
        analyze(tmp_path, models)


@needs_data
@pytest.mark.parametrize("name", ["scout", "dose-report", "enhanced-head"])
def test_real_objects_that_are_no_chest_ct_are_declined(name, models):
    with pytest.raises(DeclinedError):
        analyze(DATA / "dicom" / name, models)


@needs_data
def test_a_real_covid_chest(models, tmp_path):
    analysis = analyze(DATA / "dicom" / "covid-chest", models)
    report = analysis.report
    assert 2900 < report.lungs.volume_ml < 3200
    assert 11 < report.lungs.lesion_percent < 14
    assert all(burden.volume_ml > 150 for _, burden in report.lobes.items())
    assert report.signs["ground_glass"].value is report.signs["bilateral"].value is True
    assert all(score.estimate is not None for _, score in report.scores.items())
    write_outputs(analysis, tmp_path)
    assert sitk.ReadImage(tmp_path / "lobes.nii.gz").GetSize() == (512, 512, 248)
