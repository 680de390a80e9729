"""`lobewise fit`: a site's own diagnostic models, from its own cohort."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from lobewise.fitting.options import ControlBy, FitOptions, Method
from lobewise_cli.model_options import WeightsDir
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def fit(
    table: Annotated[
        Path, typer.Argument(help="A CSV or xlsx file of features and signs, or of scan paths.")
    ],
    label: Annotated[str, Option(help="The column with the confirmed diagnosis.")],
    out: Annotated[Path, Option(help="The folder for the model files and the report.")],
    positive: Annotated[
        str | None, Option(help="The label to predict, if it is not COVID-19, yes or 1.")
    ] = None,
    negative: Annotated[
        str | None, Option(help="The label to compare with. Rows of any third are left out.")
    ] = None,
    class_names: Annotated[
        tuple[str, str] | None, Option(help="What reports call the positive and negative class.")
    ] = None,
    patient: Annotated[
        str | None, Option(help="The column that tells patients apart, if it has an unusual name.")
    ] = None,
    sheet: Annotated[str | None, Option(help="The workbook's sheet, if several fit.")] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None,
    cohort: Annotated[
        str, Option(help="A description of the cohort, shown beside each score.")
    ] = FitOptions.cohort,
    note: Annotated[
        list[str] | None, Option(help="A remark shown beside each score. Repeatable.")
    ] = None,
    method: Annotated[
        list[Method] | None, Option(help="Run only this paper's method. Repeatable.")
    ] = None,
    control: Annotated[
        list[str] | None, Option(help="A confounder's column, to control for. Repeatable.")
    ] = None,
    control_by: Annotated[
        ControlBy, Option(help="Fit on matched pairs, or fit on all and compare within strata.")
    ] = FitOptions.control_by,
    reference: Annotated[
        bool, Option("--reference", help="Make research scores that never name a diagnosis.")
    ] = False,
    bootstraps: Annotated[
        int, Option(min=0, max=100_000, help="Resamples for optimism and selection frequency.")
    ] = FitOptions.bootstraps,
    repeats: Annotated[
        int, Option(min=1, max=100, help="Rounds of 5-fold cross-validation.")
    ] = FitOptions.repeats,
    seed: Annotated[int, Option(min=0, help="The seed of every random draw.")] = FitOptions.seed,
    weights_dir: WeightsDir = None,
) -> None:
    """Fit and validate the models of Huang, Schuster and Wu on a cohort."""
    with quick_imports():
        from rich.console import Console
        from rich.progress import Progress

        from lobewise.fitting import run

    options = FitOptions(
        label=label,
        positive=positive,
        negative=negative,
        class_names=class_names,
        patient=patient,
        sheet=sheet,
        ignore=tuple(ignore or ()),
        cohort=cohort.strip() or FitOptions.cohort,
        notes=tuple(note or ()),
        methods=tuple(method or Method),
        controls=tuple(control or ()),
        control_by=control_by,
        reference=reference,
        bootstraps=bootstraps,
        repeats=repeats,
        seed=seed,
        weights_dir=weights_dir,
    )
    with Progress(console=Console(stderr=True)) as progress:

        def track(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
            return progress.track(items, total, description=description)

        result = run.fit(table, out, options, track)

    for line in result.notes:
        typer.echo(f"Note: {line}", err=True)
    typer.echo(f"{result.classes.positive} against {result.classes.negative}, cross-validated:")
    for name, figures in result.validation.items():
        low, high = figures["auc_interval"]
        typer.echo(f"  {name:<18} AUC {figures['auc']:.3f} ({low:.3f} to {high:.3f})")
    typer.echo(f"Report: {out / 'report.html'}")
