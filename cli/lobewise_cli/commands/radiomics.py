"""`lobewise radiomics`"""

import csv
import json
import math
from pathlib import Path
from typing import Annotated

import typer

from lobewise.errors import DeclinedError
from lobewise_cli.start_up import quick_imports

app = typer.Typer()


@app.command()
def radiomics(
    image: Annotated[Path, typer.Argument(help="A NIfTI, NRRD or MetaImage file.")],
    mask: Annotated[Path, typer.Argument(help="A label map on the image's grid.")],
    out: Annotated[Path, typer.Option(help="The .json or .csv file to write.")],
    params: Annotated[Path | None, typer.Option(help="A pyradiomics parameter file.")] = None,
    label: Annotated[
        int | None, typer.Option(min=1, help="Use this label, not every non-zero voxel.")
    ] = None,
) -> None:
    """Compute the 1,316 radiomic features of an image inside a mask."""
    form = out.suffix.lower()
    if form not in (".json", ".csv"):
        raise typer.BadParameter("the name must end in .json or .csv", param_hint="--out")

    with quick_imports():  # The first call loads the compiled kernels.
        from lobewise.radiomics import extract

        found = extract(image, mask, params, label=label)
    # JSON has no NaN: an undefined feature is null there, and an empty cell in CSV.
    features = {name: None if math.isnan(value) else value for name, value in found.items()}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("w", newline="") as file:
            if form == ".json":
                print(json.dumps(features, indent=2), file=file)
            else:
                csv.writer(file).writerows([features.keys(), features.values()])
    except OSError as error:
        raise DeclinedError(f"{out} cannot be written: {error.strerror}") from error
    typer.echo(f"Wrote {len(features):,} features to {out}")
