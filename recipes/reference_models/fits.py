"""The runs of `lobewise fit`: one that ships, and three that test it harder."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from recipes.reference_models.cohort import POSITIVE

MODELS = ("combined", "radiomics_only", "signs_only", "texture_forest")
COHORT = "CC-CCII coarse slices, with model-labelled lesions and signs"
CONTROLS = ("image_corners", "body_width", "body_height")
NEVER_INPUTS = (*CONTROLS, "clear_lung_hu", "narrow_window")

Validation = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Run:
    folder: str
    title: str
    control_by: str = "strata"
    controls: tuple[str, ...] = CONTROLS
    wide_windows_only: bool = False
    bootstraps: int = 0


# Strata ship because matching leaves fewer than 30 pairs, too few to select features on.
SHIPPED = Run("shipped", "**Within strata of corners and body size**", bootstraps=1000)
MATCHED = Run("matched", "Refitted on pairs matched for the same", control_by="matching")
LUNG_DENSITY = Run(
    "lung-density", "Within strata of clear-lung density too", controls=(*CONTROLS, "clear_lung_hu")
)
WIDE_WINDOWS = Run("wide-windows", "Refitted without the narrow window", wide_windows_only=True)
RUNS = (SHIPPED, MATCHED, LUNG_DENSITY, WIDE_WINDOWS)


def fit(run: Run, table: pd.DataFrame, work: Path) -> Validation:
    """Write the run's own table, fit it into `work / run.folder`, and return the validation."""
    if run.wide_windows_only:
        table = table[~table.narrow_window]
    path, out = work / f"{run.folder}.csv", work / run.folder
    table.drop(columns=list(set(NEVER_INPUTS) - set(run.controls))).to_csv(path, index=False)
    options = [
        *("--label", "label", "--positive", POSITIVE, "--out", out, "--cohort", COHORT),
        *("--reference", "--method", "huang", "--method", "wu"),
        *("--bootstraps", str(run.bootstraps), "--control-by", run.control_by),
        *(f"--control={name}" for name in run.controls),
    ]
    command = [sys.executable, "-m", "lobewise_cli", "fit", path, *options]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return json.loads((out / "validation.json").read_text(encoding="utf-8"))
