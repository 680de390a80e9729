"""`lobewise batch`: many scans, into one table."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import lobewise
from lobewise_cli.model_options import Device, ModelsDir, Prevalence, WeightsDir
from lobewise_cli.research_options import Params, Processed, Regions, SheetName, print_result
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def batch(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT", help="A folder of scans, nested or not, or a table of their paths."
        ),
    ],
    out: Annotated[
        Path, Option(help="The folder for results.csv, thumbnails and each scan's files.")
    ],
    join: Annotated[
        Path | None,
        Option(help="A table of diagnoses and other columns, by scan, patient or accession."),
    ] = None,
    sheet: SheetName = None,
    regions: Regions = False,
    processed: Processed = False,
    params: Params = None,
    models_dir: ModelsDir = None,
    weights_dir: WeightsDir = None,
    device: Device = None,
    prevalence: Prevalence = None,
) -> None:
    """Analyse many chest CTs. Goes on past a bad scan, and resumes when it is run again."""
    with quick_imports(monai=True):
        models = lobewise.load_models(weights_dir, models_dir, device, prevalence)
    result = lobewise.batch(
        source,
        out,
        join=join,
        sheet=sheet,
        regions=regions,
        processed=processed,
        params=params,
        models=models,
    )
    print_result(result, result.notes)
