"""`lobewise analyze`: one study, with no server."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lobewise.errors import DeclinedError
from lobewise_cli.model_options import ModelsDir, Prevalence, WeightsDir
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def analyze(
    source: Annotated[
        Path, typer.Argument(metavar="INPUT", help="A DICOM folder of one study, or a NIfTI file.")
    ],
    out: Annotated[Path, typer.Option(help="The folder for the report, masks and features.")],
    lesions: Annotated[
        Path | None,
        typer.Option(help="A corrected lesion mask, NIfTI or SEG, to measure instead of ours."),
    ] = None,
    models_dir: ModelsDir = None,
    weights_dir: WeightsDir = None,
    device: Annotated[
        str | None,
        typer.Option(
            envvar="LOBEWISE_DEVICE", help="cpu or cuda. By default CUDA if there is one."
        ),
    ] = None,
    prevalence: Prevalence = None,
) -> None:
    """Analyse one chest CT. Exits with status 3, and says why, if it declines the input."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise DeclinedError(f"The results cannot be written: {nearest} is no writable folder.")

    from lobewise.forms.registry import FORMS

    if lesions and lesions.resolve() in [(out / file).resolve() for file in FORMS]:
        raise DeclinedError(f"The results would overwrite {lesions}. Choose another --out.")

    with quick_imports(monai=True):
        from lobewise import analysis
        from lobewise.outputs import write_outputs
        from lobewise_cli.summary import print_summary

    models = analysis.load_models(weights_dir, models_dir, device, prevalence)
    result = analysis.analyze(source, models, lesions)
    try:
        write_outputs(result, out)
    except OSError as error:
        raise DeclinedError(f"The results cannot be written to {out}: {error.strerror}.") from error
    print_summary(result.report)
    print(f"Results are in {out}")
