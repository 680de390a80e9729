"""`lobewise validate`: how fitted models do on other patients."""

import csv
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from lobewise.diagnosis.loading import VALIDATION_FILE, load_diagnosis_models, read_model
from lobewise.diagnosis.model_file import ModelFile
from lobewise.diagnosis.predict import predict
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import SMALL_CLASS, Flags, Floats
from lobewise.fitting.curves import curves
from lobewise.fitting.files import (
    FIXED_FOLDER,
    PREDICTIONS_FILE,
    REFIT_FOLDER,
    prepare_folder,
    write_predictions,
    writing_to,
)
from lobewise.fitting.options import TableOptions, Track, silently
from lobewise.fitting.patients import Patients, gather_patients
from lobewise.fitting.record import BySite, Record, evaluate, evaluate_sites
from lobewise.fitting.roc import Proportion, classification
from lobewise.fitting.sheet import folded, listed
from lobewise.fitting.summary import REPORT_FILE, Shown, auc_line
from lobewise.fitting.table import Needs, read_table
from lobewise.fitting.templates import render, title
from lobewise.profiles.table import as_cell
from lobewise.report.scores import SCORE_TITLES, Classes
from lobewise.report.signs import Value, letters, settle

# Two cohorts may both be numbered from 1. The same people also have the same labels.
SAME_LABELS = 0.9
NO_SITE = "(not given)"


@dataclass(frozen=True)
class Tried:
    """One model on the cohort. `incomplete` and `far` count patients whom it scored."""

    model: ModelFile
    probabilities: dict[str, float]
    record: Record
    measures: dict[str, Proportion | None]
    by_site: BySite | None
    incomplete: int
    far: int

    def as_json(self) -> dict[str, Any]:
        entry = self.record.model_dump(mode="json") | {"cutoff": self.model.cutoff}
        for name, measure in self.measures.items():
            entry[name] = measure and measure.value
            entry[f"{name}_interval"] = measure and measure.interval
        entry |= {"with_unknown_inputs": self.incomplete, "outside_range": self.far, "format": 1}
        return entry | ({"by_site": self.by_site.as_json()} if self.by_site else {})


@dataclass(frozen=True, repr=False)
class ValidationResult(Shown):
    """Each model's record, the content of validation.json, and what the user should know."""

    classes: Classes
    records: dict[str, Record]
    validation: dict[str, dict[str, Any]]
    notes: list[str]
    out: Path

    def __repr__(self) -> str:
        lines = [f"{self.classes.positive} against {self.classes.negative}, on this cohort:"]
        for name, figures in self.validation.items():
            lines.append(f"{auc_line(name, figures)}; {figures['patients']} patients")
        return "\n".join([*lines, f"Report: {self.out / REPORT_FILE}"])


def validate(
    path: Path,
    folder: Path | None,
    out: Path,
    options: TableOptions,
    track: Track = silently,
    other_patients: bool = False,
) -> ValidationResult:
    """Apply the models in `folder`, or the shipped ones, to a cohort, and write their records.

    `other_patients` says that none is from the fit's cohort, even where identifiers coincide.
    """
    models = _read_models(folder) if folder else load_diagnosis_models().files
    if _model_paths(out):
        raise DeclinedError(f"{out} holds a fit, whose report this would replace. Choose another.")
    notes: list[str] = []
    inputs = dict.fromkeys(name for model in models.values() for name in model.features)
    table = read_table(path, options, notes, Needs(next(iter(models.values())).classes, inputs))
    _check_direction(table.classes, models, notes)
    if min(counts := [table.positive.count(label) for label in (True, False)]) < 2:
        raise DeclinedError(
            f"Too few patients: {counts[0]} {table.classes.positive} and {counts[1]}"
            f" {table.classes.negative}. An AUC needs two of each, and a useful one many more."
        )
    prepare_folder(out)
    if table.scans:
        from lobewise.fitting.scans import measure_scans  # Imports torch.

        table = measure_scans(table, out / "cache", options, track, notes)
    patients = gather_patients(table, notes)
    features = patients.means({n: v for n, v in table.features.items() if n in inputs})
    new = np.ones(len(patients.names), bool)
    if folder and not other_patients:
        new = ~_fitted_on(folder, patients, notes)

    tried, refusals = {}, []
    for name, model in track(models.items(), "Applying models", len(models)):
        try:
            tried[name] = _try(model, patients, features, new)
        except DeclinedError as refusal:
            refusals.append(f"{title(name)} was not applied: {refusal}")
    if not tried:
        raise DeclinedError(" ".join(refusals))
    notes += refusals + _cautions(tried)
    validation = {name: result.as_json() for name, result in tried.items()}
    records = {name: result.record for name, result in tried.items()}
    page = render(
        "fitting/validation.html.j2",
        classes=table.classes,
        notes=notes,
        tried=tried,
        papers=_by_paper(records),
        by_site={name: result.by_site for name, result in tried.items() if result.by_site},
        curves=curves,
    )
    with writing_to(out):
        (out / VALIDATION_FILE).write_text(json.dumps(validation) + "\n", encoding="utf-8")
        (out / REPORT_FILE).write_text(page, encoding="utf-8")
        columns = {name: result.probabilities for name, result in tried.items()}
        write_predictions(out / PREDICTIONS_FILE, patients.names, patients.positive, columns)
    return ValidationResult(table.classes, records, validation, notes, out)


def _model_paths(folder: Path) -> dict[str, Path]:
    """Every model of a fit, by the name that the fit gave it. One copied up a folder goes first."""
    paths = {}
    for name in SCORE_TITLES:
        places = (folder / f"{name}.json", folder / REFIT_FOLDER / f"{name}.json")
        paths[name] = next(filter(Path.is_file, places), places[0])
    paths |= {f"{FIXED_FOLDER}/{n}": folder / FIXED_FOLDER / f"{n}.json" for n in SCORE_TITLES}
    return {name: path for name, path in paths.items() if path.is_file()}


def _read_models(folder: Path) -> dict[str, ModelFile]:
    if not (paths := _model_paths(folder)):
        raise DeclinedError(f"{folder} is no folder of model files, such as combined.json.")
    return {name: read_model(path) for name, path in paths.items()}


def _by_paper(records: Mapping[str, Record]) -> dict[str, dict[str, Record]]:
    """Few enough lines to a picture to tell them apart."""
    papers = defaultdict[str, dict[str, Record]](dict)
    for name, record in records.items():
        heading = "After Schuster" if name.startswith(("pcr_", "tree_")) else "After Huang and Wu"
        papers["Huang's fixed form" if "/" in name else heading][title(name)] = record
    return papers


def _check_direction(classes: Classes, models: Mapping[str, ModelFile], notes: list[str]) -> None:
    ours = letters(classes.positive), letters(classes.negative)
    for theirs in dict.fromkeys(model.classes for model in models.values()):
        positive, negative = letters(theirs.positive), letters(theirs.negative)
        if ours[0] == negative or ours[1] == positive:
            raise DeclinedError(
                f"The models predict {theirs.positive!r}, and the cohort's positive class is"
                f" {classes.positive!r}. Choose it with --positive."
            )
        if ours != (positive, negative):
            notes.append(
                f"Models of {theirs.positive!r} against {theirs.negative!r} are scored on"
                f" {classes.positive!r} against {classes.negative!r}."
            )


def _fitted_on(folder: Path, patients: Patients, notes: list[str]) -> Flags:
    """Which patients were in the fit's cohort, going by the predictions that it wrote."""
    try:
        with (folder / PREDICTIONS_FILE).open(newline="", encoding="utf-8-sig") as file:
            known = {folded(r["patient"]): r["positive"] == "1" for r in csv.DictReader(file)}
    except (OSError, KeyError, ValueError, csv.Error):
        notes.append(
            f"Without the fit's {PREDICTIONS_FILE}, nothing shows whether these patients are new."
        )
        return np.zeros(len(patients.names), bool)
    labels = [known.get(folded(as_cell(name))) for name in patients.names]
    shared = np.array([label is not None for label in labels])
    if not shared.any():
        return shared
    if np.mean((np.array(labels) == patients.positive)[shared]) < SAME_LABELS:
        if not all(name.startswith("row ") for name in np.array(patients.names)[shared]):
            notes.append(
                f"Identifiers that were in the fit's cohort too: {shared.sum()}. Their labels"
                " differ, so they count as other people."
            )
        return np.zeros_like(shared)
    hint = "If they are other people under the same identifiers, say --other-patients."
    if shared.all():
        raise DeclinedError(f"The models were fitted on every one of these patients. {hint}")
    notes.append(
        f"Patients left out because the models were fitted on them: {shared.sum()}. {hint}"
    )
    return shared


def _try(model: ModelFile, patients: Patients, features: dict[str, Floats], new: Flags) -> Tried:
    if absent := [name for name in model.features if name not in features]:
        raise DeclinedError(f"the table lacks {listed(absent)}.")
    rows, probabilities, incomplete, far = [], [], 0, 0
    for row in np.flatnonzero(new):
        answers = settle({name: given[row] for name, given in patients.answers.items()})
        numbers = {name: float(features[name][row]) for name in model.features}
        known: dict[str, Value] = {name: answers[name] for name in model.options if name in answers}
        known |= {name: value for name, value in numbers.items() if isfinite(value)}
        # As in the service: the fit's median fills a gap, but not over half of the features.
        fills = {name: model.inputs[name].median for name in numbers if name not in known}
        if not known or None in fills.values() or 2 * len(fills) > len(numbers):
            continue
        rows.append(row)
        probabilities.append(predict(model, known | fills).probability)
        incomplete += len(known) < len(model.inputs)
        far += any(isinstance(v, float) and model.inputs[n].is_far(v) for n, v in known.items())
    if not rows:
        raise DeclinedError(f"no patient has its inputs, {listed(list(model.inputs))}.")
    positive, probability = patients.positive[rows], np.clip(probabilities, 0, 1)
    record = evaluate(positive, probability)
    if record.auc is None:
        raise DeclinedError(
            f"it can score {record.positives} positive and {record.negatives} negative patients,"
            " and needs two of each."
        )
    sites = [patients.sites[row] or NO_SITE for row in rows] if patients.sites else []
    return Tried(
        model=model,
        probabilities={patients.names[row]: p for row, p in zip(rows, probability, strict=True)},
        record=record,
        measures={}
        if model.cutoff is None
        else classification(positive, probability >= model.cutoff),
        by_site=evaluate_sites(sites, positive, probability) if len(set(sites)) > 1 else None,
        incomplete=incomplete,
        far=far,
    )


def _cautions(tried: Mapping[str, Tried]) -> list[str]:
    cautions = []
    if min(min(t.record.positives, t.record.negatives) for t in tried.values()) < SMALL_CLASS:
        cautions.append(
            f"A class has fewer than {SMALL_CLASS} patients, so every figure is uncertain."
        )
    if names := [title(n) for n, t in tried.items() if 5 * t.far > t.record.patients]:
        cautions.append(
            "Over a fifth of the patients lie far outside the fitted range. Check that features"
            f" were measured in the same way and units: {'; '.join(names)}."
        )
    return cautions
