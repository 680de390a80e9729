"""The one pipeline: a chest CT in, a report out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lobewise import __version__
from lobewise.diagnosis.loading import DiagnosisModels, load_diagnosis_models
from lobewise.diagnosis.revision import clinical_values, reworded, score_study
from lobewise.errors import DeclinedError
from lobewise.findings.correction import apply_drawing
from lobewise.findings.identity import describe_patient, describe_series, describe_study
from lobewise.findings.reading import read_findings
from lobewise.profiles.smoothing import SIGMA_MM
from lobewise.profiles.study import contourlet_rows, huang_profile, mean_row, slice_profile
from lobewise.radiomics.names import TEXTURE_NAMES
from lobewise.report.model import Provenance, ReaderInput, Report
from lobewise.report.signs import confirm
from lobewise.segmentation.networks import Networks, load_networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Coverage, Segmentation
from lobewise.timing import timed
from lobewise.volume.choice import Verdict, choose_series
from lobewise.volume.header import PatientStudy
from lobewise.volume.images import ImageSource
from lobewise.volume.masks import read_mask, referenced_series
from lobewise.volume.model import Volume
from lobewise.volume.reading import ScanSource, read_volumes

THICK_SLICE_MM = 3
VERDICTS = {Coverage.SLIVER_MISSING: Verdict.SLIVER_MISSING, Coverage.PARTIAL: Verdict.PARTIAL}


@dataclass(frozen=True)
class Models:
    """`prevalence` is the site's share of positive tests, if it differs from the paper's."""

    networks: Networks
    diagnosis: DiagnosisModels
    prevalence: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """`features` is empty without a lesion. `texture_slices` holds Wu's features by slice."""

    report: Report
    features: dict[str, float]
    texture_slices: list[dict[str, float]]
    segmentation: Segmentation
    volume: Volume

    def __repr__(self) -> str:
        return f"<Analysis with {len(self.features):,} features. {self.report.findings_text}>"


def load_models(
    weights_dir: Path | None = None,
    diagnosis_dir: Path | None = None,
    device: str | None = None,
    prevalence: float | None = None,
) -> Models:
    """The shipped networks and diagnostic models, or a site's own in their place."""
    diagnosis = load_diagnosis_models(diagnosis_dir)
    return Models(load_networks(weights_dir, device), diagnosis, prevalence)


@cache
def _shipped_models() -> Models:
    return load_models()


def analyze(
    path: ScanSource,
    models: Models | None = None,
    lesions: "ImageSource | None" = None,
) -> Analysis:
    """Analyse the best series in a DICOM folder or zip, an image file, or an image in memory.

    `lesions` is a label map, a SEG or an RTSTRUCT, to measure in the place of the network's mask.
    Raises `DeclinedError`, with the reason, if no lungs can be measured.
    """
    models = models or _shipped_models()
    timings_s: dict[str, float] = {}
    volumes = read_volumes(path, referenced_series(lesions))
    volume, segmentation = _find_chest(volumes, models.networks, timings_s)
    if lesions is not None:
        frame_uid = volume.source.frame_of_reference_uid if volume.source else None
        drawn = apply_drawing(segmentation, read_mask(lesions, frame_uid, scan_grid=volume.grid))
        return measure(volume, drawn, models, timings_s, uncorrected=segmentation)
    return measure(volume, segmentation, models, timings_s)


def measure(
    volume: Volume,
    segmentation: Segmentation,
    models: Models,
    timings_s: Mapping[str, float] | None = None,
    uncorrected: Segmentation | None = None,
) -> Analysis:
    """Everything after segmentation.

    `timings_s` holds the stages that came before, and `uncorrected` what the networks found if a
    reader has changed it.
    """
    timings_s = dict(timings_s or {})
    source = volume.source
    identity = source.identity if source else PatientStudy()
    patient, series = describe_patient(identity), describe_series(volume)

    with timed(timings_s, "findings"):
        findings = read_findings(segmentation, volume.grid, series.slice_thickness_mm)
        signs = confirm(findings.signs, {})

    features: dict[str, float] = {}
    texture_slices = []
    if findings.lesions and segmentation.coverage is not Coverage.PARTIAL:
        with timed(timings_s, "radiomics"):
            features |= huang_profile(segmentation)
        with timed(timings_s, "texture"):
            texture_slices = contourlet_rows(segmentation)
            features |= mean_row(texture_slices, TEXTURE_NAMES)
            replaced = uncorrected.lesions if uncorrected else None
            features |= slice_profile(volume, segmentation, models.networks, replaced)

    with timed(timings_s, "scores"):
        clinical = clinical_values(patient, ReaderInput())
        scores = score_study(
            segmentation.coverage, signs, clinical, features, models.diagnosis, models.prevalence
        )

    report = Report(
        study_instance_uid=identity.study_instance_uid or None,
        series_instance_uid=(source.series_instance_uid or None) if source else None,
        patient=patient,
        study=describe_study(identity),
        series=series,
        coverage=segmentation.coverage.value,
        lungs=findings.lungs,
        left_lung=findings.left_lung,
        right_lung=findings.right_lung,
        lobes=findings.lobes,
        pleura=findings.pleura,
        lesions=findings.lesions,
        key_slices=findings.key_slices,
        signs=signs,
        automatic_signs=findings.signs,
        scores=scores,
        warnings=(*volume.warnings, *segmentation.warnings, *_cautions(volume, segmentation)),
        provenance=Provenance(
            software_version=__version__,
            networks=models.networks.versions,
            diagnosis_models=models.diagnosis.versions,
            device=models.networks.device,
            spacing_mm=segmentation.image.grid.spacing_xyz_mm[0],
            smoothing_sigma_mm=SIGMA_MM,
            mask_corrected=uncorrected is not None,
            lobes_corrected=bool(uncorrected and (uncorrected.lobes != segmentation.lobes).any()),
            timings_s=timings_s,
        ),
    )
    return Analysis(reworded(report), features, texture_slices, segmentation, volume)


def _find_chest(
    volumes: Iterator[Volume], networks: Networks, timings_s: dict[str, float]
) -> tuple[Volume, Segmentation]:
    refusals: list[str] = []
    chests = _segment_each(volumes, networks, timings_s, refusals)
    chest = choose_series(chests, lambda each: VERDICTS.get(each[1].coverage))
    if chest is None:
        raise DeclinedError(refusals[0])
    return chest


def _segment_each(
    volumes: Iterator[Volume], networks: Networks, timings_s: dict[str, float], refusals: list[str]
) -> Iterator[tuple[Volume, Segmentation]]:
    """Each series that shows lungs, best-ranked first. The others add to `refusals`."""
    while True:
        with timed(timings_s, "read"):
            volume = next(volumes, None)
        if volume is None:
            return
        try:
            with timed(timings_s, "segment"):
                segmentation = segment(volume, networks)
        except DeclinedError as refusal:
            refusals.append(str(refusal))
        else:
            yield volume, segmentation


def _cautions(volume: Volume, segmentation: Segmentation) -> list[str]:
    """Where this scan differs from those that the methods were made for."""
    series, cautions = describe_series(volume), []
    if segmentation.coverage is Coverage.PARTIAL:
        cautions.append(
            "Volumes cover the scanned part only, and its division into lobes is unreliable. "
            "Percentages and scores are withheld, and a sign that was not seen is unknown."
        )
    if series.contrast:
        cautions.append(
            "Contrast was given. It makes lesions denser, and the scores are for unenhanced CT."
        )
    if series.slice_thickness_mm > THICK_SLICE_MM:
        cautions.append(
            f"Slices are {series.slice_thickness_mm:.3g} mm thick, which blurs lobe borders and "
            "texture. Radiomics is meant for 1 to 1.5 mm."
        )
    return cautions
