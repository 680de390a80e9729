"""Reports on the phantom's true masks, with no networks, for the tests of the report's forms."""

from functools import cache

from lobewise.diagnosis.loading import load_diagnosis_models
from lobewise.diagnosis.revision import answer, revise, reworded, score_study, supersede, verify
from lobewise.findings.change import compare
from lobewise.findings.identity import describe_patient, describe_series, describe_study
from lobewise.findings.reading import read_findings
from lobewise.report.model import Provenance, Report, not_assessed_beside
from lobewise.report.scores import Classes, Score, Validation
from lobewise.report.signs import confirm
from lobewise.volume.header import PatientStudy
from tests.support.chests import true_segmentation
from tests.support.dicom import COARSE_MM, phantom

diagnosis_models = cache(load_diagnosis_models)
SITE_SCORE = Score(
    probability=0.81,
    standing="installed",
    radscore=1.27,
    classes=Classes(positive="COVID-19", negative="influenza"),
    cohort="a made-up cohort for tests",
    validation=Validation(method="Made-up figures.", auc=0.75, auc_interval=(0.7, 0.8)),
    cutoff=0.42,
    verdict="COVID-19",
)


@cache
def segmented(spacing_xyz_mm=COARSE_MM, burden=1.0):
    """The phantom's true segmentation and its findings."""
    chest = phantom(spacing_xyz_mm, burden=burden)
    segmentation = true_segmentation(chest)
    return segmentation, read_findings(segmentation, chest.volume.grid, spacing_xyz_mm[2])


def phantom_report(volume, spacing_xyz_mm=COARSE_MM, burden=1.0) -> Report:
    """The phantom's findings under the identity of any volume."""
    return _report(volume, segmented(spacing_xyz_mm, burden)[1], "whole")


def chest_report(segmentation) -> Report:
    image = segmentation.image
    findings = read_findings(segmentation, image.grid, 1.0)
    return _report(image, findings, segmentation.coverage.value)


def _report(volume, findings, coverage: str) -> Report:
    identity = volume.source.identity if volume.source else PatientStudy()
    signs = confirm(findings.signs, {})
    scores = score_study(coverage, signs, {}, {}, diagnosis_models(), None)
    report = Report(
        study_instance_uid=identity.study_instance_uid or None,
        patient=describe_patient(identity),
        study=describe_study(identity),
        series=describe_series(volume),
        coverage=coverage,
        lungs=findings.lungs,
        left_lung=findings.left_lung,
        right_lung=findings.right_lung,
        lobes=findings.lobes,
        pleura=findings.pleura,
        not_assessed=not_assessed_beside(findings.pleura),
        lesions=findings.lesions,
        key_slices=findings.key_slices,
        signs=signs,
        automatic_signs=findings.signs,
        scores=scores.model_copy(update={"combined": SITE_SCORE}) if findings.lesions else scores,
        warnings=volume.warnings,
        provenance=Provenance(
            software_version="0.0",
            networks={"lobes": "lobes-version", "lesions": "lesions-version"},
            diagnosis_models=diagnosis_models().versions,
            device="cpu",
            spacing_mm=1.0,
            smoothing_sigma_mm=0.5,
            timings_s={},
        ),
    )
    return reworded(report)


def reviewed(report: Report, previous_study: Report, reader: str = "Reader One") -> list[Report]:
    """Versions 2 and 3: a reader's answers and a comparison, then a signature."""
    answers = answer(
        report.reader, {"halo": True, "conclusion": 5}, {"fever": True, "symptom_days": 6}
    )
    second = revise(report, {}, answers, diagnosis_models())
    second = supersede(compare(second, previous_study), report, "a reader answered")
    return [second, verify(supersede(second, second, "signed"), reader, "Test site")]
