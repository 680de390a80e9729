"""`lobewise fetch`: back-fill the service from an archive."""

from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Annotated
from warnings import catch_warnings

import typer

from lobewise.errors import DeclinedError
from lobewise_cli.existing_store import DataDir, open_existing_store

app = typer.Typer()

DATES = ["%Y-%m-%d", "%Y%m%d", "%Y.%m.%d", "%Y/%m/%d"]


@app.command()
def fetch(
    first: Annotated[
        datetime | None,
        typer.Option("--from", formats=DATES, metavar="YYYY-MM-DD", help="The first study date."),
    ] = None,
    last: Annotated[
        datetime | None,
        typer.Option(
            "--to", formats=DATES, metavar="YYYY-MM-DD", help="The last one.", show_default="today"
        ),
    ] = None,
    accession: Annotated[
        list[str] | None, typer.Option(help="An accession number. Repeat it for several.")
    ] = None,
    accessions: Annotated[
        Path | None,
        typer.Option(help="A CSV or Excel table with an accession column, or one number a line."),
    ] = None,
    source: Annotated[str | None, typer.Option(help="Its name, if there are several.")] = None,
    deliver: Annotated[
        bool, typer.Option("--deliver", help="Send the results to the destinations.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list the studies.")] = False,
    data_dir: DataDir = None,
) -> None:
    """Fetch past chest CT for the service to analyse. Run it again to resume."""
    from lobewise_cli.backfill import Backfill, choose_source, read_accessions
    from lobewise_services.fetching.backfill import days

    numbers = [*(accession or ()), *(read_accessions(accessions) if accessions else ())]
    if bool(numbers) == bool(first) or (last and not first):
        raise DeclinedError("give either --from, with or without --to, or accession numbers")
    end = last.date() if last else datetime.now().astimezone().date()
    if first and first.date() > end:
        raise DeclinedError(f"--from is after {end}")
    # Libraries' warnings quote patients' details, and each failure is printed anyway.
    with closing(open_existing_store(data_dir)) as store, catch_warnings(action="ignore"):
        job = Backfill(store, choose_source(store, source), deliver, dry_run)
        whole = job.run(list(days(first.date(), end)) if first else numbers)
    raise typer.Exit(0 if whole else 1)
