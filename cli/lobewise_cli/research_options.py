"""Options that `analyze` shares with `batch`, and `fit` with `validate`."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

Regions = Annotated[
    bool, Option("--regions", help="Also write the features of each lobe and each lesion.")
]
Processed = Annotated[
    bool, Option("--processed", help="Also write the 1 mm image and masks that features are from.")
]
Params = Annotated[
    Path | None, Option(help="A pyradiomics parameter file, for features under your own settings.")
]

LabelColumn = Annotated[str, Option(help="The column with the confirmed diagnosis.")]
Positive = Annotated[
    str | None, Option(help="The label to predict, if it is not COVID-19, yes or 1.")
]
Negative = Annotated[
    str | None, Option(help="The label to compare with. Rows of any third are left out.")
]
PatientColumn = Annotated[
    str | None, Option(help="The column that tells patients apart, if it has an unusual name.")
]
SheetName = Annotated[str | None, Option(help="The workbook's sheet, if several fit.")]
Ignore = Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")]


def print_result(result: object, notes: list[str]) -> None:
    for line in notes:
        echo(f"Note: {line}", err=True)
    echo(repr(result))
