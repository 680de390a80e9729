"""Simulated cohorts, for the tests and the benchmark of `lobewise fit` only."""

import csv
from pathlib import Path

import numpy as np

from lobewise.fitting.huang import FIXED_FEATURES
from lobewise.radiomics.names import FEATURE_NAMES, TEXTURE_NAMES

# The chance of each flag in a negative and in a positive patient.
FLAGS = {
    "ground_glass": (0.4, 0.9),
    "halo": (0.15, 0.5),
    "intralobular_reticulation": (0.2, 0.55),
    "bronchial_wall_thickening": (0.35, 0.1),
    "pleural_effusion": (0.15, 0.15),
    "fever": (0.5, 0.85),
    "cough": (0.7, 0.7),
}


def simulate(positives=89, negatives=65, features=30, effect=1.0, texture=True, seed=0) -> dict:
    """Columns by name. With an `effect` of 0, none of them says anything about the label."""
    rng = np.random.default_rng(seed)
    positive = rng.permutation(np.arange(positives + negatives) < positives)
    size = len(positive)
    ill = positive if effect else rng.permutation(positive)
    columns = {
        "patient": [f"P{number:04}" for number in range(size)],
        "diagnosis": np.where(positive, "COVID-19", "influenza"),
    }
    for name, (low, high) in FLAGS.items():
        columns[name] = np.where(rng.random(size) < np.where(ill, high, low), "yes", "no")
    lean = rng.random(size) + 0.3 * ill
    columns["distribution"] = np.select(
        [lean < 0.4, lean < 0.75], ["central", "mixed"], "peripheral"
    )
    columns["c_reactive_protein"] = np.exp(rng.normal(3.5 - 0.6 * ill, 0.7)).round(1)
    columns["conclusion"] = np.clip(np.rint(rng.normal(3 + 1.3 * ill, 1)), 1, 5).astype(int)
    names = list(dict.fromkeys((*FIXED_FEATURES, *FEATURE_NAMES)))[:features]
    for group in (names, TEXTURE_NAMES if texture else ()):
        for number, name in enumerate(group):
            shift = effect * positive * (number < 3)
            columns[name] = ((rng.normal(size=size) + shift) * (1 + number % 7) + number).round(5)
    return columns


def write_csv(columns: dict, path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path
