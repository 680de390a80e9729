"""Gather the commands, and turn a refusal into exit status 3."""

import os
import sys
from importlib import import_module
from pkgutil import iter_modules

import typer

from lobewise.errors import DeclinedError
from lobewise_cli import commands

EXIT_DECLINED = 3

app = typer.Typer(
    help="Chest CT analysis for research. Not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Rich would print local variables, which hold patient data.
)
for module in iter_modules(commands.__path__):
    app.add_typer(import_module(f"{commands.__name__}.{module.name}").app)


def main() -> None:
    # Spinning OpenMP threads make the networks several times slower beside any other busy process.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        app(prog_name="lobewise")
    except DeclinedError as refusal:
        print(f"lobewise: {refusal}", file=sys.stderr)
        sys.exit(EXIT_DECLINED)
