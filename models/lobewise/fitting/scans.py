"""Measure the scans that a cohort's table names, and add the results to the table."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from lobewise.analysis import load_models
from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Floats
from lobewise.fitting.files import writing_to
from lobewise.fitting.options import TableOptions, Track
from lobewise.fitting.table import Table
from lobewise.profiles.names import FEATURES
from lobewise.profiles.row import ScanStatus
from lobewise.report.signs import VOCABULARY, Value
from lobewise.resumable import measure_once, scan_key


def measure_scans(
    table: Table, cache: Path, options: TableOptions, track: Track, notes: list[str]
) -> Table:
    """The table with each scan's signs and features, in a row for each of Wu's slices."""
    models = load_models(options.weights_dir)
    left_out = defaultdict(list)
    source: list[int] = []
    answers: list[dict[str, Value]] = []
    values = []
    pairs = list(enumerate(zip(table.scans, table.masks, strict=True)))
    for row, (scan, mask) in track(pairs, "Analysing scans", len(pairs)):
        if scan is None:
            left_out["It names no scan."].append(str(table.numbers[row]))
            continue
        key = scan_key(scan, mask, models)
        with writing_to(cache):
            cache.mkdir(mode=0o700, exist_ok=True)
            measured = measure_once(scan, mask, models, cache / f"{key}.json", key)
        if measured.status is not ScanStatus.ANALYSED:
            left_out[measured.reason].append(str(table.numbers[row]))
            continue
        known = measured.answers({name: given[row] for name, given in table.answers.items()})
        for texture in measured.texture_slices or [{}]:
            features = measured.features | texture
            source.append(row)
            answers.append(known)
            values.append(np.array([features.get(name, np.nan) for name in FEATURES]))
    for reason, numbers in left_out.items():
        notes.append(f"Left out, row{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {reason}")
    if not source:
        raise DeclinedError(f"No scan could be used. {notes[-1]}")

    def repeated(columns: dict[str, Floats]) -> dict[str, Floats]:
        return {name: column[source] for name, column in columns.items()}

    given = [name for name in VOCABULARY if any(name in known for known in answers)]
    return replace(
        table,
        numbers=[table.numbers[row] for row in source],
        positive=[table.positive[row] for row in source],
        patients=[table.patients[row] or str(table.scans[row]) for row in source],
        answers={name: [known.get(name) for known in answers] for name in given},
        features=repeated(table.features) | dict(zip(FEATURES, np.transpose(values), strict=True)),
        signs=repeated(table.signs),
        covariates=repeated(table.covariates),
        controls=repeated(table.controls),
        sites=[table.sites[row] for row in source] if table.sites else [],
    )
