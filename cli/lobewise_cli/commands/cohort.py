"""`lobewise cohort export`: the service's confirmed cases, as a table for `lobewise fit`."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from lobewise.errors import DeclinedError
from lobewise_cli.existing_store import DataDir, open_existing_store

app = typer.Typer()
cohort = typer.Typer(help="Gather the studies whose outcome is known.", no_args_is_help=True)
app.add_typer(cohort, name="cohort")


@cohort.command()
def export(
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("cohort.csv"),
    site: Annotated[str | None, typer.Option(help="Only this site's patients.")] = None,
    verified: Annotated[bool, typer.Option("--verified", help="Only signed reports.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Write one row for each patient with an outcome, without identifiers."""
    from lobewise_services.review.cohort import export_cohort

    if out.suffix.lower() != ".csv" or not out.parent.is_dir():
        raise DeclinedError(f"--out must name a .csv file in an existing folder, not {out}")
    with closing(open_existing_store(data_dir)) as store:
        try:
            # An earlier export stays as it is unless this one is whole.
            with TemporaryDirectory(dir=out.parent) as folder:
                draft = Path(folder, out.name)
                with draft.open("w", newline="", encoding="utf-8") as file:
                    summary = export_cohort(store, file, site, verified)
                for why, count in summary.left_out.items():
                    typer.echo(f"Left out, {why}: {count}", err=True)
                if not summary.outcomes:
                    raise DeclinedError("no study has both an outcome and a usable report")
                draft.replace(out)
        except OSError as error:
            raise DeclinedError(f"{error.filename or out}: {error.strerror}") from None
    counts = ", ".join(f"{count} {outcome}" for outcome, count in summary.outcomes.most_common())
    print(f"Wrote {out}. Patients: {counts}")
