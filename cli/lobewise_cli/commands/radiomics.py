"""`lobewise radiomics`"""

import json
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from lobewise.errors import DeclinedError
from lobewise_cli.start_up import quick_imports

app = typer.Typer()

_TABLES = (".csv", ".tsv", ".txt", ".xlsx")


class Mode(StrEnum):
    SEGMENT = "segment"
    VOXEL = "voxel"


@app.command()
def radiomics(
    image: Annotated[
        Path,
        typer.Argument(
            help="A DICOM folder or zip; a NIfTI, NRRD or MetaImage file; or, with no MASK,"
            " pyradiomics' batch CSV of Image and Mask columns."
        ),
    ],
    out: Annotated[Path, Option(help="The .json or .csv file to write, or the folder for maps.")],
    mask: Annotated[
        Path | None, typer.Argument(help="A label map, a Slicer .seg.nrrd, a SEG or an RTSTRUCT.")
    ] = None,
    params: Annotated[Path | None, Option(help="A pyradiomics parameter file.")] = None,
    label: Annotated[
        list[str] | None,
        Option(help="Measure this label, or segment by number or name. Repeat for a union."),
    ] = None,
    each_label: Annotated[
        bool, Option("--each-label", help="Write a row for every label of the mask.")
    ] = False,
    mode: Annotated[
        Mode, Option(help="One value of each feature, or a map of it with a value for each voxel.")
    ] = Mode.SEGMENT,
    resample_mask: Annotated[
        bool, Option("--resample-mask", help="Resample a mask whose voxels are not the image's.")
    ] = False,
) -> None:
    """Compute the 1,316 radiomic features of an image inside a mask, or maps of features."""
    maps = mode is Mode.VOXEL
    if (out.suffix.lower() in (".json", ".csv")) == maps:
        wanted = "maps need a folder" if maps else "the name must end in .json or .csv"
        raise typer.BadParameter(wanted, param_hint="--out")
    if each_label and (maps or label):
        raise typer.BadParameter("it excludes --label and --mode voxel", param_hint="--each-label")
    if mask is None and image.suffix.lower() not in _TABLES:
        raise typer.BadParameter("an image needs a mask", param_hint="MASK")
    if out.resolve() == image.resolve():
        raise DeclinedError(f"The results would overwrite {image}. Choose another --out.")

    with quick_imports():
        from lobewise.api import tracking
        from lobewise.cohorts.pairs import Case, Request, measure_case, measure_cases
        from lobewise.fitting.files import prepare_folder, writing_to

    settings = {"correctMask": True} if resample_mask else {}
    request = Request(params, label, settings, each_label, out if maps else None)
    if mask:
        with writing_to(out), quick_imports():  # The first call loads the compiled kernels.
            rows = measure_case(Case({}, image, mask), request)
    else:
        prepare_folder(out if maps else out.parent)
        with writing_to(out), tracking(True) as track:
            rows = measure_cases(image, request, track)

    several = each_label or not mask
    if several or not maps:
        _write(rows, out / "maps.csv" if maps else out, several)
    for number, row in enumerate(rows, start=1):
        if row.get("declined"):
            typer.echo(f"Declined, row {number} of the results: {row['declined']}", err=True)
    if all(row.get("declined") for row in rows):
        raise DeclinedError("No row could be measured.")
    count = sum(not name.startswith("diagnostics_") for name in rows[0])
    what = f"{len(rows):,} rows" if several else f"{count:,} {'maps' if maps else 'features'}"
    typer.echo(f"Wrote {what} to {out}")


def _write(rows: list[dict[str, Any]], out: Path, several: bool) -> None:
    from lobewise.profiles.table import write_table

    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.suffix.lower() == ".csv":
            write_table(out, rows)
        else:  # JSON has no NaN: an undefined feature is null there, and an empty cell in CSV.
            plain = [{name: _or_null(value) for name, value in row.items()} for row in rows]
            out.write_text(json.dumps(plain if several else plain[0], indent=2) + "\n")
    except OSError as error:
        raise DeclinedError(f"{out} cannot be written: {error.strerror}") from error


def _or_null(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value
