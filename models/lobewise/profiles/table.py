"""features.csv: a row of names over a row of values, and empty if there was nothing to measure."""

import csv
from collections.abc import Mapping
from pathlib import Path


def write_features(features: Mapping[str, float], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        if features:
            csv.writer(file).writerows([features.keys(), map(float, features.values())])


def read_features(path: Path) -> dict[str, float]:
    with path.open(newline="", encoding="utf-8") as file:
        row = next(csv.DictReader(file), {})
    return {name: float(value) for name, value in row.items()}
