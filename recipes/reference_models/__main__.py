"""Fit the reference models, install them, and rewrite the results in their card.

Run it again whenever the networks change: python -m recipes.reference_models DATA --series FOLDER
"""

import argparse
from pathlib import Path

import pandas as pd
from rich.console import Console
from rich.progress import track

from lobewise import diagnosis
from lobewise.diagnosis.loading import load_diagnosis_models, write_model
from lobewise.segmentation.networks import Networks, load_networks
from recipes.reference_models.card import describe_results, other_checks, report_notes, rewrite_card
from recipes.reference_models.cohort import read_scans
from recipes.reference_models.controls import measure_controls
from recipes.reference_models.fits import MODELS, RUNS, SHIPPED, fit
from recipes.reference_models.hospitals import find_scans, read_scan, score_scans
from recipes.reference_models.table import describe_scan

REFERENCE = Path(diagnosis.__file__).with_name("reference")
PROGRESS = Console(stderr=True)


def measure_cohort(folder: Path, networks: Networks) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each slice to fit on, and one for each patient, with or without a lesion."""
    scans = read_scans(folder)
    controls = measure_controls(scans)
    slices = pd.DataFrame(
        row
        for scan in track(scans, "The cohort", console=PROGRESS)
        for row in describe_scan(scan, networks)
    )
    found = slices.groupby("patient").clear_lung_hu.agg(slices="size", clear_lung_hu="first")
    patients = controls.assign(label=[scan.label for scan in scans]).join(found)
    return slices.join(controls, on="patient"), patients


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds diagnosis/, lesions/ and dicom/")
    parser.add_argument("--series", type=Path, help="a folder for each row of more-series.csv")
    parser.add_argument("--work", type=Path, default=Path("build/reference-models"))
    arguments = parser.parse_args()
    work, networks = arguments.work, load_networks()
    work.mkdir(parents=True, exist_ok=True)

    slices, patients = measure_cohort(arguments.data / "diagnosis", networks)
    runs = {run: fit(run, slices, work) for run in RUNS}
    models = load_diagnosis_models(work / SHIPPED.folder)

    scans = list(find_scans(arguments.data, arguments.series))
    read = [read_scan(*s, networks) for s in track(scans, "Other hospitals", console=PROGRESS)]
    outside = score_scans(read, models)
    outside.to_csv(work / "other-hospitals.csv", index=False)

    for name in MODELS:
        model = models.files[name]
        notes = (*model.validation.notes, *report_notes(name, runs, outside))
        checks = tuple(other_checks(name, runs, outside))
        validation = model.validation.model_copy(update={"notes": notes, "other_checks": checks})
        write_model(model.model_copy(update={"validation": validation}), REFERENCE / f"{name}.json")
    results = describe_results(patients, runs, outside, networks.versions)
    rewrite_card(REFERENCE / "README.md", results)
    print(results)


if __name__ == "__main__":
    main()
