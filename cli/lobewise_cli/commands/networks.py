"""`lobewise train` and `lobewise evaluate`."""

import csv
import json
from collections import defaultdict
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from lobewise_cli.start_up import quick_imports

app = typer.Typer()


class Network(StrEnum):
    LUNGS = "lungs"
    LESIONS = "lesions"
    LOBES = "lobes"


Folder = Annotated[Path, typer.Argument(help="A Decathlon-style folder with dataset.json.")]
Which = Annotated[Network, typer.Option(help="Which of the three networks.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


@app.command()
def train(
    folder: Folder,
    network: Which,
    out: Annotated[Path, typer.Option(help="The bundle is written to OUT/NETWORK.")],
    fold: Annotated[int | None, typer.Option(help="Leave out this fold's patients.")] = None,
    start_from: Annotated[
        str | None, typer.Option(help="Go on from 'shipped' weights, or from an earlier OUT.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Instead of the recipe's.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Instead of the recipe's.")] = None,
    patch: Annotated[
        tuple[int, int, int] | None, typer.Option(min=16, help="Voxels in z, y and x.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Device = "auto",
) -> None:
    """Train a network on labelled scans. Run it again to resume after an interruption."""
    with quick_imports(monai=True):
        from rich.progress import MofNCompleteColumn, Progress, track

        from lobewise.segmentation.networks import SHIPPED, choose_device
        from lobewise.segmentation.tasks import TASKS
        from lobewise.training import loop
        from lobewise.training.folder import open_folder
        from lobewise.training.recipe import FURTHER_RECIPES, RECIPES

    task, target = TASKS[network], choose_device(device)
    usual = (FURTHER_RECIPES if start_from else RECIPES)[network]
    recipe = replace(
        usual,
        steps=steps or usual.steps,
        batch=batch or usual.batch,
        patch_zyx=patch or usual.patch_zyx,
        seed=seed,
    )
    start = (
        (SHIPPED if start_from == "shipped" else Path(start_from)) / network if start_from else None
    )
    labelled = open_folder(folder, task)
    cases = [labelled.case(entry) for entry in track(labelled.split(fold)[0], "Reading")]
    with Progress(*Progress.get_default_columns(), MofNCompleteColumn()) as progress:
        bar = progress.add_task(f"Training on {target}", total=recipe.steps)

        def show(step: int, loss: float) -> None:
            progress.update(
                bar, completed=step, description=f"Training on {target}, loss {loss:.3f}"
            )

        loop.train(cases, task, recipe, out / network, target, start, show)
    print(f"Wrote {out / network}")


@app.command()
def evaluate(
    folder: Folder,
    network: Which,
    out: Annotated[Path, typer.Option(help="For scans.csv, summary.json and overlay pictures.")],
    weights: Annotated[Path | None, typer.Option(help="The OUT of `lobewise train`.")] = None,
    fold: Annotated[int | None, typer.Option(help="Score only this fold's patients.")] = None,
    device: Device = "auto",
) -> None:
    """Score the networks against labelled scans that they were not trained on."""
    with quick_imports(monai=True):
        from rich.progress import track

        from lobewise.segmentation.networks import load_networks
        from lobewise.segmentation.tasks import TASKS
        from lobewise.training.evaluate import compare, draw_overlay, measure
        from lobewise.training.folder import open_folder

    labelled = open_folder(folder, TASKS[network])
    entries, networks = labelled.split(fold)[1], load_networks(weights, device)
    out.mkdir(parents=True, exist_ok=True)
    rows: list[dict[str, object]] = []
    by_patient: dict[str, dict[str | None, list[float]]] = defaultdict(lambda: defaultdict(list))
    for entry in track(entries, "Scoring"):
        comparison = compare(*labelled.read(entry), labelled.task, networks)
        draw_overlay(comparison, out / f"{entry.name}.png")
        measures = measure(comparison)
        rows.append(
            {"scan": entry.name, "patient": entry.patient}
            | {k: round(v, 4) for k, v in measures.items()}
        )
        for name, value in measures.items():
            by_patient[name][entry.patient].append(value)

    with (out / "scans.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, ["scan", "patient", *by_patient])
        table.writeheader()
        table.writerows(rows)
    summary = {
        name: {"mean": round(fmean(map(fmean, patients.values())), 4), "patients": len(patients)}
        for name, patients in by_patient.items()
    }
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    for name, result in summary.items():
        print(f"{name:32}{result['mean']:9.3f}  mean of {result['patients']} patients")
