"""`lobewise demo`: the whole service, once."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    series: Annotated[
        Path | None, typer.Argument(help="A DICOM folder. Without one, a synthetic phantom.")
    ] = None,
    out: Annotated[Path, typer.Option(help="Each run gets a new folder in here.")] = Path(
        "lobewise-data/demo"
    ),
) -> None:
    """Start the service, send it a series by C-STORE, print the result and stop."""
    from lobewise_cli.demo import run_demo

    run_demo(series, out)
