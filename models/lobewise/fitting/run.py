"""`lobewise fit`, from the cohort's file to the model files and the report."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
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
from lobewise.fitting.cohort import SMALL_CLASS, Cohort, Indices, require_both_classes
from lobewise.fitting.files import (
    FIXED_FOLDER,
    PREDICTIONS_FILE,
    REFIT_FOLDER,
    prepare_folder,
    write_predictions,
    writing_to,
)
from lobewise.fitting.options import FitOptions, Method, Track, silently
from lobewise.fitting.page import render_page
from lobewise.fitting.patients import build_cohort
from lobewise.fitting.resampling import Resampler
from lobewise.fitting.results import Results, run_huang, run_schuster, run_wu
from lobewise.fitting.summary import REPORT_FILE, Shown, auc_line
from lobewise.fitting.table import Table, read_table
from lobewise.fitting.templates import title
from lobewise.report.scores import SCORE_TITLES, Classes


@dataclass(frozen=True, repr=False)
class FitResult(Shown):
    """The model files by name, the content of validation.json, and what the user should know."""

    classes: Classes
    models: dict[str, ModelFile]
    validation: dict[str, dict[str, Any]]
    notes: list[str]
    out: Path

    def __repr__(self) -> str:
        lines = [f"{self.classes.positive} against {self.classes.negative}, cross-validated:"]
        lines += [auc_line(name, figures) for name, figures in self.validation.items()]
        return "\n".join([*lines, f"Report: {self.out / REPORT_FILE}"])


def fit(path: Path, out: Path, options: FitOptions, track: Track = silently) -> FitResult:
    """Fit and validate every model that the cohort's columns allow, and write them to `out`."""
    notes: list[str] = []
    table = read_table(path, options, notes)
    if options.site and len(set(table.sites)) < 2:
        raise DeclinedError(f"Column {options.site!r} names one hospital, so none can be left out.")
    prepare_folder(out)
    if table.scans:
        _require_enough_scans(table)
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

    with writing_to(out):
        _remove_earlier_models(out)
        for name, file in files.items():
            target = out / export.file_name(name)
            target.parent.mkdir(exist_ok=True)
            write_model(file, target)
        summary = json.dumps(validation, indent=2) + "\n"
        (out / VALIDATION_FILE).write_text(summary, encoding="utf-8")
        (out / REPORT_FILE).write_text(page, encoding="utf-8")
        _write_predictions(results, out / PREDICTIONS_FILE)
    return FitResult(table.classes, files, validation, notes, out)


def _require_enough_scans(table: Table) -> None:
    """Before any is analysed."""
    rows = zip(table.patients, table.scans, table.positive, strict=True)
    classes = list({name.casefold() or scan: label for name, scan, label in rows if scan}.values())
    require_both_classes(table.classes, classes.count(True), classes.count(False), "patients")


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
    if min(min(cohort.counts) for cohort in results.cohorts.values()) < SMALL_CLASS:
        cautions.append(
            f"A class has fewer than {SMALL_CLASS} patients, so every figure is uncertain."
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
    if any(export.file_name(name).startswith(REFIT_FOLDER) for name in files):
        cautions.append(
            f"Schuster's published models stay in use. To use the refits in {REFIT_FOLDER}/"
            " instead, copy them up one folder."
        )
    if foreign := foreign_features(name for file in files.values() for name in file.features):
        cautions.append(
            f"Lobewise does not measure {len(foreign)} of the inputs in these models, such as"
            f" {foreign[0]!r}, so the service will refuse the model files that use them."
            " `lobewise validate` takes them."
        )
    return cautions


def _remove_earlier_models(out: Path) -> None:
    """Remove what an earlier fit wrote here, which the service would load beside the new models."""
    with suppress(DeclinedError):
        earlier = read_json_object(out / VALIDATION_FILE, MAX_MODEL_FILE_MB)
        for name in SCORE_TITLES:
            (out / FIXED_FOLDER / f"{name}.json").unlink(missing_ok=True)
            if isinstance(entry := earlier.get(name), dict) and entry.get("file"):
                (out / export.file_name(name)).unlink(missing_ok=True)


def _write_predictions(results: Results, path: Path) -> None:
    """Each patient's held-out probability under each score, averaged over the repeats."""
    columns = {
        name: dict(zip(model.cohort.patients, model.held_out.probability.mean(axis=0), strict=True))
        for name, model in results.models.items()
        if name in SCORE_TITLES
    }
    cohort = results.cohort
    write_predictions(path, cohort.patients, cohort.positive, columns)
