"""Measure the scans that a cohort's table names, keeping each result so that a rerun resumes."""

import json
from collections import defaultdict
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from lobewise import __version__
from lobewise.analysis import Models, analyze, load_models
from lobewise.diagnosis.scoring import ADULT_YEARS
from lobewise.errors import DeclinedError
from lobewise.fitting.options import FitOptions, Track
from lobewise.fitting.table import Table
from lobewise.profiles.names import VOLUME_FEATURES
from lobewise.report.signs import SIGNS, Sign, SignSource, Value, confirm


class Measurement(BaseModel):
    """What a fit needs of one scan, or the reason why it is left out."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    refusal: str | None = None
    signs: dict[str, Value] = {}
    features: dict[str, float] = {}
    texture_slices: list[dict[str, float]] = []


def measure_scans(
    table: Table, cache: Path, options: FitOptions, track: Track, notes: list[str]
) -> Table:
    """The table with each scan's signs and features, in a row for each of Wu's slices."""
    cache.mkdir(mode=0o700, exist_ok=True)
    models = load_models(options.weights_dir)
    pairs = list(zip(table.scans, table.masks, strict=True))
    measured = [
        _cached(scan, mask, models, cache) if scan else Measurement(refusal="It names no scan.")
        for scan, mask in track(pairs, "Analysing scans", len(pairs))
    ]
    left_out = defaultdict(list)
    rows = []
    for row, measurement in enumerate(measured):
        if measurement.refusal:
            left_out[measurement.refusal].append(str(table.numbers[row]))
        else:
            rows += [(row, texture) for texture in measurement.texture_slices or [{}]]
    for reason, numbers in left_out.items():
        notes.append(f"Left out, row{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {reason}")
    if not rows:
        raise DeclinedError(f"No scan could be used. {notes[-1]}")
    return _merge(table, measured, rows)


def _merge(
    table: Table, measured: list[Measurement], rows: list[tuple[int, dict[str, float]]]
) -> Table:
    source = [row for row, _ in rows]
    signs = {row: _with_table_signs(table, row, measured[row]) for row in set(source)}
    answers = {name: [given[row] for row in source] for name, given in table.answers.items()}
    for name in SIGNS:
        if any(known[name].value is not None for known in signs.values()):
            answers[name] = [signs[row][name].value for row in source]
    per_row = [measured[row].features | texture for row, texture in rows]
    features = {
        name: np.array([values.get(name, np.nan) for values in per_row]) for name in VOLUME_FEATURES
    }
    scan_patients = [
        patient or str(scan) for patient, scan in zip(table.patients, table.scans, strict=True)
    ]
    return replace(
        table,
        numbers=[table.numbers[row] for row in source],
        positive=[table.positive[row] for row in source],
        patients=[scan_patients[row] for row in source],
        answers=answers,
        features={name: values[source] for name, values in table.features.items()} | features,
        controls={name: values[source] for name, values in table.controls.items()},
    )


def _with_table_signs(table: Table, row: int, measurement: Measurement) -> dict[str, Sign]:
    """A sign in the table is a reader's, so it overrules the measured one."""
    automatic = {n: Sign(value=v, source=SignSource.MEASURED) for n, v in measurement.signs.items()}
    given = {n: column[row] for n, column in table.answers.items() if column[row] is not None}
    return confirm(automatic, given)


def _cached(scan: Path, mask: Path | None, models: Models, cache: Path) -> Measurement:
    identity = [__version__, models.networks.versions, _stamps(scan), _stamps(mask) if mask else []]
    path = cache / f"{sha256(json.dumps(identity).encode()).hexdigest()[:32]}.json"
    try:
        return Measurement.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):  # Not yet measured, or cut off while writing.
        pass
    try:
        measurement = _measure(scan, mask, models)
    except DeclinedError as refusal:  # Not kept: the cause may be one that the user can mend.
        return Measurement(refusal=str(refusal))
    path.write_text(measurement.model_dump_json(), encoding="utf-8")
    return measurement


def _stamps(path: Path) -> list[tuple[str, int, int]]:
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return [(str(file.resolve()), (s := file.stat()).st_size, s.st_mtime_ns) for file in files]


def _measure(scan: Path, mask: Path | None, models: Models) -> Measurement:
    analysis = analyze(scan, models, mask)
    report = analysis.report
    if report.coverage == "partial":
        return Measurement(refusal="The scan misses too much of the lungs.")
    if report.patient.age_years is not None and report.patient.age_years < ADULT_YEARS:
        return Measurement(refusal=f"The patient is under {ADULT_YEARS}.")
    return Measurement(
        # A suggested sign is unknown to a site's model when it is applied, so it is here too.
        signs={n: s.value for n, s in report.signs.items() if s.source is SignSource.MEASURED},
        features={name: analysis.features[name] for name in VOLUME_FEATURES if analysis.features},
        texture_slices=analysis.texture_slices,
    )
