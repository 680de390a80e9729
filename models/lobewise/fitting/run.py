"""`lobewise fit`, from the cohort's file to the model files and the report."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from lobewise.diagnosis.json_input import read_json_object
from lobewise.diagnosis.loading import (
    MAX_MODEL_FILE_MB,
    VALIDATION_FILE,
    foreign_features,
    write_model,
)
from lobewise.diagnosis.model_file import ModelFile
from lobewise.errors import DeclinedError
from lobewise.fitting import export
from lobewise.fitting.cohort import Cohort, Indices
from lobewise.fitting.options import FitOptions, Method, Track, silently
from lobewise.fitting.page import render_page, title
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.resampling import Resampler
from lobewise.fitting.results import Results, run_huang, run_schuster, run_wu
from lobewise.fitting.table import read_table
from lobewise.report.scores import SCORE_TITLES, Classes


@dataclass(frozen=True)
class FitResult:
    """The model files by name, the content of validation.json, and what the user should know."""

    classes: Classes
    models: dict[str, ModelFile]
    validation: dict[str, dict[str, Any]]
    notes: list[str]


def fit(path: Path, out: Path, options: FitOptions, track: Track = silently) -> FitResult:
    """Fit and validate every model that the cohort's columns allow, and write them to `out`."""
    notes: list[str] = []
    table = read_table(path, options, notes)
    with _writing_to(out):  # Better to learn it now than after the fit.
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    if table.scans:
        from lobewise.fitting.scans import measure_scans  # Imports torch.

        table = measure_scans(table, out / "cache", options, track, notes)
    results = fit_cohort(build_cohort(table, notes), options, notes, track)
    files = {
        name: file
        for name, model in results.models.items()
        if (file := export.model_file(name, model, options))
    }
    notes += _cautions(results, files)
    validation = export.validation_json(results, files)
    page = render_page(results, files)

    with _writing_to(out):
        _remove_earlier_models(out)
        for name, file in files.items():
            target = out / export.file_name(name)
            target.parent.mkdir(exist_ok=True)
            write_model(file, target)
        summary = json.dumps(validation, indent=2) + "\n"
        (out / VALIDATION_FILE).write_text(summary, encoding="utf-8")
        (out / "report.html").write_text(page, encoding="utf-8")
        _write_predictions(results, out / "predictions.csv")
    return FitResult(table.classes, files, validation, notes)


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeclinedError(f"The results cannot be written to {out}: {error.strerror}.") from error


def fit_cohort(cohort: Cohort, options: FitOptions, notes: list[str], track: Track) -> Results:
    cohort.require_both_classes("patients")
    results, resampler = Results(options, notes, cohort), Resampler(options.seed, track)
    signs, clinical = cohort.signs, cohort.clinical
    # For each method: its runner, the columns that a patient must have some of, and what they are.
    methods = {
        Method.HUANG: (run_huang, cohort.radiomics if cohort.features.size else signs, "features"),
        Method.SCHUSTER: (run_schuster, np.union1d(signs, clinical), "signs or clinical values"),
        Method.WU: (run_wu, cohort.texture, "features"),
    }
    refusals = []
    with threadpool_limits(1, "blas"):  # The resampler's threads fill the cores.
        for method, (run, columns, what) in methods.items():
            if method not in options.methods:
                continue
            try:
                run(results, _patients_with(cohort, columns, what, method, notes), resampler)
            except DeclinedError as refusal:
                refusals.append(f"{method.title()}'s method was not run. {refusal}")
    if not results.models:
        raise DeclinedError(" ".join(refusals))
    notes += refusals
    return results


def _patients_with(
    cohort: Cohort, columns: Indices, what: str, method: Method, notes: list[str]
) -> Cohort:
    if not columns.size:
        raise DeclinedError(f"The table has no {what}.")
    rows = np.flatnonzero(~np.isnan(cohort.values[:, columns]).all(axis=1))
    if len(rows) == len(cohort):
        return cohort
    subset = cohort.subset(rows)
    subset.require_both_classes(f"patients have {what}")
    left_out = len(cohort) - len(rows)
    notes.append(f"Patients left out of {method.title()}'s method, for lack of {what}: {left_out}.")
    return subset


def _cautions(results: Results, files: dict[str, ModelFile]) -> list[str]:
    def titles(names: list[str]) -> str:
        return "; ".join(map(title, names))

    cautions = []
    if min(min(cohort.counts) for cohort in results.cohorts.values()) < export.SMALL_CLASS:
        cautions.append(
            f"A class has fewer than {export.SMALL_CLASS} patients, so every figure is uncertain."
        )
    if separated := [name for name in files if export.is_separated(results.models[name])]:
        cautions.append(
            "Separation: some inputs tell the classes apart perfectly in all or part of the cohort,"
            " so these coefficients are Firth's. Check that no column gives the label away:"
            f" {titles(separated)}."
        )
    if empty := [name for name in SCORE_TITLES if name in results.models and name not in files]:
        cautions.append(f"No input survived selection, so there is no file for: {titles(empty)}.")
    if "combined" in files and not results.cohort.signs.size:
        cautions.append("The table has no signs, so the combined model is the Radscore alone.")
    if any(export.file_name(name).startswith(export.REFIT_FOLDER) for name in files):
        cautions.append(
            f"Schuster's published models stay in use. To use the refits in {export.REFIT_FOLDER}/"
            " instead, copy them up one folder."
        )
    if foreign := foreign_features(name for file in files.values() for name in file.features):
        cautions.append(
            f"Lobewise does not measure {len(foreign)} of the features in these models, such as"
            f" {foreign[0]!r}, so the service will refuse the model files that use them."
        )
    return cautions


def _remove_earlier_models(out: Path) -> None:
    """Remove what an earlier fit wrote here, which the service would load beside the new models."""
    with suppress(DeclinedError):
        earlier = read_json_object(out / VALIDATION_FILE, MAX_MODEL_FILE_MB)
        for name in SCORE_TITLES:
            (out / export.FIXED_FOLDER / f"{name}.json").unlink(missing_ok=True)
            if isinstance(entry := earlier.get(name), dict) and entry.get("file"):
                (out / export.file_name(name)).unlink(missing_ok=True)


def _write_predictions(results: Results, path: Path) -> None:
    """Each patient's held-out probability under each score, averaged over the repeats."""
    columns = {
        name: dict(zip(model.cohort.patients, model.held_out.probability.mean(axis=0), strict=True))
        for name, model in results.models.items()
        if name in SCORE_TITLES
    }
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["patient", "positive", *columns])
        for patient, positive in zip(results.cohort.patients, results.cohort.positive, strict=True):
            # The apostrophe keeps a spreadsheet from running a name as a formula.
            name = f"'{patient}" if patient.startswith(("=", "+", "-", "@")) else patient
            scores = [f"{c[patient]:.6f}" if patient in c else "" for c in columns.values()]
            writer.writerow([name, int(positive), *scores])
