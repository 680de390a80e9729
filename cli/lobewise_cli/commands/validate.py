"""`lobewise validate`: fitted models on other patients."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import lobewise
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

app = typer.Typer()


@app.command()
def validate(
    cohort: Annotated[
        Path, typer.Argument(help="A CSV or xlsx file of features and signs, or of scan paths.")
    ],
    label: LabelColumn,
    out: Annotated[Path, Option(help="The folder for the report.")],
    models: Annotated[
        Path | None, Option(help="The folder that a fit wrote. By default, the shipped models.")
    ] = None,
    positive: Positive = None,
    negative: Negative = None,
    patient: PatientColumn = None,
    site: Annotated[
        str | None, Option(help="The column of hospitals, if it has an unusual name.")
    ] = None,
    sheet: SheetName = None,
    ignore: Ignore = None,
    other_patients: Annotated[
        bool,
        Option("--other-patients", help="None was in the fit's cohort, even if identifiers match."),
    ] = False,
    weights_dir: WeightsDir = None,
) -> None:
    """Score fitted models on another cohort: ROC, calibration and decision curves, by hospital."""
    result = lobewise.validate(
        cohort,
        out,
        label=label,
        models=models,
        other_patients=other_patients,
        positive=positive,
        negative=negative,
        patient=patient,
        site=site,
        sheet=sheet,
        ignore=ignore,
        weights_dir=weights_dir,
    )
    print_result(result, result.notes)
