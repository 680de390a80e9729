"""`lobewise fit`: a site's own diagnostic models, from its own cohort."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lobewise.fitting.options import ControlBy, FitOptions, Method
from lobewise_cli.model_options import WeightsDir
from lobewise_cli.research_options import (
    Ignore,
    LabelColumn,
    Negative,
    PatientColumn,
    Positive,
    SheetName,
    print_result,
)
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def fit(
    table: Annotated[
        Path, typer.Argument(help="A CSV or xlsx file of features and signs, or of scan paths.")
    ],
    label: LabelColumn,
    out: Annotated[Path, Option(help="The folder for the model files and the report.")],
    positive: Positive = None,
    negative: Negative = None,
    class_names: Annotated[
        tuple[str, str] | None, Option(help="What reports call the positive and negative class.")
    ] = None,
    patient: PatientColumn = None,
    site: Annotated[
        str | None, Option(help="The column of hospitals, to also leave out one at a time.")
    ] = None,
    sheet: SheetName = None,
    ignore: Ignore = None,
    sign: Annotated[
        list[str] | None, Option(help="A column with a CT sign of your own. Repeatable.")
    ] = None,
    covariate: Annotated[
        list[str] | None, Option(help="A column with a clinical value of your own. Repeatable.")
    ] = None,
    feature: Annotated[
        list[str] | None,
        Option(help="A column of a radiomics feature, or a pattern such as 'deep_*'. Repeatable."),
    ] = None,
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
        from lobewise.api import tracking
        from lobewise.fitting import run

    options = FitOptions(
        label=label,
        positive=positive,
        negative=negative,
        class_names=class_names,
        patient=patient,
        site=site,
        sheet=sheet,
        signs=tuple(sign or ()),
        covariates=tuple(covariate or ()),
        features=tuple(feature or ()),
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
    with tracking(True) as track:
        result = run.fit(table, out, options, track)
    print_result(result, result.notes)
