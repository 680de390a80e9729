"""The options by which commands take a site's own models, under the service's variable names."""

from pathlib import Path
from typing import Annotated

import typer

ModelsDir = Annotated[
    Path | None,
    typer.Option(envvar="LOBEWISE_MODELS_DIR", help="A folder of the site's own model files."),
]
WeightsDir = Annotated[
    Path | None,
    typer.Option(envvar="LOBEWISE_WEIGHTS_DIR", help="A folder of the site's own networks."),
]
Prevalence = Annotated[
    float | None,
    typer.Option(
        envvar="LOBEWISE_PREVALENCE",
        help="The fraction of suspected cases that test positive here. Schuster's was 0.48.",
    ),
]
Device = Annotated[
    str | None,
    typer.Option(envvar="LOBEWISE_DEVICE", help="cpu or cuda. By default CUDA if there is one."),
]
