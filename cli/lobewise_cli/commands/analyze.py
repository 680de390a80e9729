"""`lobewise analyze`: one study, with no server."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lobewise.errors import DeclinedError
from lobewise_cli.model_options import Device, ModelsDir, Prevalence, WeightsDir
from lobewise_cli.research_options import Params, Processed, Regions
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def analyze(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            help="One study as a DICOM folder or zip, or a NIfTI, NRRD or MetaImage file.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report, masks and features.")],
    lesions: Annotated[
        Path | None,
        typer.Option(
            help="A lesion mask to measure instead of ours: a label map, SEG or RTSTRUCT."
        ),
    ] = None,
    regions: Regions = False,
    processed: Processed = False,
    params: Params = None,
    models_dir: ModelsDir = None,
    weights_dir: WeightsDir = None,
    device: Device = None,
    prevalence: Prevalence = None,
) -> None:
    """Analyse one chest CT. Exits with status 3, and says why, if it declines the input."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise DeclinedError(f"The results cannot be written: {nearest} is no writable folder.")

    with quick_imports(monai=True):
        from lobewise import analysis, extras
        from lobewise.forms.registry import FORMS
        from lobewise.outputs import write_outputs
        from lobewise_cli.summary import print_summary

    written = [(out / file).resolve() for file in (*FORMS, *extras.FILES)]
    for given in (source, lesions):
        if given and given.resolve() in written:
            raise DeclinedError(f"The results would overwrite {given}. Choose another --out.")
    wanted = extras.Extras.checked(regions, processed, params)
    models = analysis.load_models(weights_dir, models_dir, device, prevalence)
    result = analysis.analyze(source, models, lesions)
    try:
        write_outputs(result, out)
        _, warnings = extras.write_extras(result, out, wanted)
    except OSError as error:
        raise DeclinedError(f"The results cannot be written to {out}: {error.strerror}.") from error
    print_summary(result.report)
    for warning in warnings:
        print(f"Warning: {warning}")
    print(f"Results are in {out}")
