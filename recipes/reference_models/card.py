"""The measured part of the card, and the notes that stand beside each score in a report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lobewise.fitting.roc import estimate_auc
from lobewise.report.scores import SCORE_TITLES, Check
from recipes.reference_models.cohort import NEGATIVE, POSITIVE
from recipes.reference_models.fits import (
    MODELS,
    SHIPPED,
    Run,
    Validation,
)
from recipes.reference_models.hospitals import OTHER

BEGIN, END = "<!-- written by the recipe -->", "<!-- end -->"
TITLES = [SCORE_TITLES[name] for name in MODELS]


def describe_results(
    patients: pd.DataFrame,
    runs: dict[Run, Validation],
    outside: pd.DataFrame,
    networks: dict[str, str],
) -> str:
    """`patients` has a row for every patient read, and `outside` one for every outside scan."""
    versions = ", ".join(f"{name} `{version}`" for name, version in networks.items())
    return "\n\n".join(
        [
            f"Fitted on masks from these networks: {versions}.",
            "### Patients",
            _patients(patients),
            "### Cross-validated AUC, with 95% intervals",
            _aucs(runs),
            "### Inputs",
            _inputs(runs[SHIPPED]),
            "### Other hospitals: median probability, with the range",
            _hospitals(outside),
        ]
    )


def report_notes(name: str, runs: dict[Run, Validation], outside: pd.DataFrame) -> tuple[str, ...]:
    lowest = min(validation[name]["auc"] for validation in runs.values())
    scored = outside.dropna(subset=name)
    covid, other = scored[scored.group != OTHER][name], scored[scored.group == OTHER][name]
    elsewhere = f"median probability {covid.median():.2f} on {len(covid)} COVID-19 scans"
    if len(other):
        elsewhere += f", {other.median():.2f} on {len(other)} with other opacities"
    return (
        f"Lowest AUC after any adjustment: {lowest:.2f}. Other hospitals: {elsewhere}.",
        "A low score does not rule out COVID-19.",
    )


def other_checks(name: str, runs: dict[Run, Validation], outside: pd.DataFrame) -> list[Check]:
    """Every AUC but the headline one. The pages show a model on trial beside its lowest."""
    measured = [
        (run.title, validation[name]["auc"], validation[name]["auc_interval"])
        for run, validation in runs.items()
        if run is not SHIPPED
    ]
    scored = outside.dropna(subset=list(MODELS))
    if not (covid := (scored.group != OTHER).to_numpy()).all():
        area = estimate_auc(covid, scored[name].to_numpy())
        measured.append((f"{len(scored)} scans from other hospitals", area.auc, area.interval))
    return [
        Check(method=method, auc=round(auc, 2), auc_interval=[round(end, 2) for end in interval])
        for method, auc, interval in measured
    ]


def rewrite_card(path: Path, results: str) -> None:
    text = path.read_text(encoding="utf-8")
    before, after = text[: text.index(BEGIN)], text[text.index(END) :]
    path.write_text(f"{before}{BEGIN}\n\n{results}\n\n{after}", encoding="utf-8")


def _patients(patients: pd.DataFrame) -> str:
    groups = [patients[patients.label == label] for label in (POSITIVE, NEGATIVE)]
    return _table(
        ["", POSITIVE, NEGATIVE.capitalize()],
        [
            ["Patients", *map(len, groups)],
            ["In the narrow window", *(group.narrow_window.sum() for group in groups)],
            ["With a lesion found, and so fitted on", *(g.slices.count() for g in groups)],
            ["Slices fitted on", *(f"{group.slices.sum():.0f}" for group in groups)],
            ["Median clear-lung HU", *(f"{g.clear_lung_hu.median():.0f}" for g in groups)],
        ],
    )


def _aucs(runs: dict[Run, Validation]) -> str:
    def size(validation: Validation) -> str:
        return "{positives} + {negatives}".format(**validation["combined"])

    shipped = runs[SHIPPED]
    before = [shipped[name]["uncontrolled"] for name in MODELS]
    before.append(shipped["combined"]["controls_only_uncontrolled"])
    rows = [["None", size(shipped), *map(_auc, before)]]
    for run, validation in runs.items():
        after = [*(validation[name] for name in MODELS), validation["combined"]["controls_only"]]
        rows.append([run.title, size(validation), *map(_auc, after)])
    return _table(["Adjustment", "Patients", *TITLES, "Confounders alone"], rows)


def _auc(entry: dict[str, Any]) -> str:
    return "{:.2f} ({:.2f}-{:.2f})".format(entry["auc"], *entry["auc_interval"])


def _inputs(validation: Validation) -> str:
    rows = []
    for name in MODELS[:-1]:
        inputs = (f"`{i.removeprefix('slice_original_')}`" for i in validation[name]["inputs"])
        rows.append([SCORE_TITLES[name], ", ".join(inputs)])
    rows.append([TITLES[-1], f"Wu's {len(validation[MODELS[-1]]['inputs'])} features"])
    return _table(["Model", "Inputs"], rows)


def _hospitals(outside: pd.DataFrame) -> str:
    scored = outside.dropna(subset=list(MODELS))
    rows = []
    for group, scans in scored.groupby("group"):
        spreads = (scans[name].quantile([0.5, 0, 1]) for name in MODELS)
        count = f"{len(scans)} of {(outside.group == group).sum()}"
        rows.append([group, count, *("{:.2f} ({:.2f}-{:.2f})".format(*s) for s in spreads)])
    covid = (scored.group != OTHER).to_numpy()
    if not covid.all():
        areas = (estimate_auc(covid, scored[name].to_numpy()) for name in MODELS)
        cells = (_auc({"auc": area.auc, "auc_interval": area.interval}) for area in areas)
        rows.append(["AUC, COVID-19 against the rest", len(scored), *cells])
    far = (f"{scored[f'{name}_far'].sum():.0f}" for name in MODELS)
    rows.append(["Scans far outside the fitted range", len(scored), *far])
    return _table(["Scans", "Scored", *TITLES], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
