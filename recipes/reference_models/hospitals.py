"""Whole scans from other hospitals, none of which had a part in the fit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from lobewise.diagnosis.loading import DiagnosisModels
from lobewise.diagnosis.scoring import score
from lobewise.errors import DeclinedError
from lobewise.findings.identity import describe_series
from lobewise.findings.reading import read_findings
from lobewise.profiles.study import slice_profile
from lobewise.report.signs import Sign
from lobewise.segmentation.networks import Networks
from lobewise.segmentation.pipeline import segment
from lobewise.segmentation.result import Coverage
from lobewise.volume.reading import read_volume
from recipes.reference_models.fits import MODELS

RICORD = "COVID-19, RICORD (true HU)"
CORONACASES = "COVID-19, coronacases"
RADIOPAEDIA = "COVID-19, Radiopaedia"
OTHER = "Not COVID-19: tumours and other opacities"


@dataclass(frozen=True)
class Outside:
    """A scan's inputs to the reference models. `features` is empty if it would get no score."""

    group: str
    name: str
    lesion_ml: float
    signs: dict[str, Sign]
    features: dict[str, float]


def find_scans(data: Path, series: Path | None) -> Iterator[tuple[str, Path]]:
    """One scan a patient. `series` holds a folder for each row of more-series.csv."""
    yield RICORD, data / "dicom" / "covid-chest"
    volumes = pd.read_csv(data / "lesions" / "index.csv").drop_duplicates("patient", keep="last")
    for case in volumes.case:
        group = CORONACASES if case.startswith("coronacases") else RADIOPAEDIA
        yield group, data / "lesions" / f"{case}_image.nii.gz"
    if series:
        for row in pd.read_csv(data / "more-series.csv").itertuples():
            yield (
                RICORD if row.origin_collection == "MIDRC-RICORD-1A" else OTHER,
                series / row.series,
            )


def read_scan(group: str, path: Path, networks: Networks) -> Outside:
    """The product's own steps, less the 3D radiomics that these models do not use."""
    name = path.name.removesuffix("_image.nii.gz")
    try:
        volume = read_volume(path)
        segmentation = segment(volume, networks)
    except DeclinedError:
        if not path.exists():
            raise
        return Outside(group, name, 0, {}, {})
    findings = read_findings(segmentation, volume.grid, describe_series(volume).slice_thickness_mm)
    scored = findings.lesions and segmentation.coverage is not Coverage.PARTIAL
    features = slice_profile(volume, segmentation, networks) if scored else {}
    return Outside(group, name, findings.lungs.lesion_ml, findings.signs, features)


def score_scans(scans: Iterable[Outside], models: DiagnosisModels) -> pd.DataFrame:
    """For each scan and model, the probability if there is one, and whether it is out of range."""
    rows = []
    for scan in scans:
        row = {"group": scan.group, "scan": scan.name, "lesion_ml": scan.lesion_ml}
        for name, result in score(scan.signs, {}, scan.features, models).items():
            if name in MODELS:
                row |= {name: result.probability, f"{name}_far": bool(result.outside_range)}
        rows.append(row)
    return pd.DataFrame(rows)
