"""A back-fill at the terminal: its input, its progress and its summary."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import typer
from charset_normalizer import from_path

from lobewise.errors import DeclinedError
from lobewise.fitting.sheet import read_sheet, text
from lobewise.report.signs import letters
from lobewise_services.fetching.archive import FetchError, Found
from lobewise_services.fetching.backfill import Result, backfill_study, find_by_accession, find_on
from lobewise_services.fetching.studies import NoRoomError
from lobewise_services.settings import DicomSource, Source
from lobewise_services.store import heartbeats
from lobewise_services.store.database import Store

FAILURES_IN_A_ROW = 5
HEADINGS = ("accession number", "accession", "accession no", "accessions")
RESUME = "Run the same command again to go on."


def choose_source(store: Store, name: str | None) -> Source:
    sources = {source.name: source for source in store.settings.sources}
    if not sources:
        raise DeclinedError("no archive is configured: add [[sources]] to LOBEWISE_CONFIG's file")
    if name is None and len(sources) == 1:
        return store.settings.sources[0]
    if name not in sources:
        raise DeclinedError(f"--source must be one of {', '.join(sources)}")
    return sources[name]


def read_accessions(path: Path) -> list[str]:
    """From a table's accession column, or from a bare list."""
    if not path.is_file():
        raise DeclinedError(f"{path} is not a file")
    for heading in HEADINGS:
        with suppress(DeclinedError):
            sheet = read_sheet(path, heading)
            cells = [text(cell).strip() for cell in sheet.column(sheet.find(heading))]
            break
    else:
        cells = [line.strip(' \t,;"') for line in str(from_path(path).best() or "").splitlines()]
        top = [at for at, cell in enumerate(cells) if letters(cell) in map(letters, HEADINGS)]
        cells = cells[top[0] + 1 :] if top else cells
        if any(re.search(r"[,;\t|]", cell) for cell in cells):
            raise DeclinedError(f'{path.name} has several columns, and none is "Accession number"')
    if not any(cells):
        raise DeclinedError(f"no accession number can be read from {path.name}")
    return [cell for cell in cells if cell]


@dataclass
class Backfill:
    store: Store
    source: Source
    deliver: bool
    dry_run: bool
    results: Counter[Result] = field(default_factory=Counter)
    failures_in_a_row: int = 0

    def run(self, asked: Sequence[date] | Sequence[str]) -> bool:
        """Whether everything that was asked for is here."""
        self._check_service()
        steps = list(dict.fromkeys(x.strip() if isinstance(x, str) else x for x in asked))
        if odd := [x for x in steps if isinstance(x, str) and not re.fullmatch(r"[^*?\\]+", x)]:
            raise DeclinedError(f"{odd[0]!r} is no accession number: wildcards are not searched")
        try:
            for number, step in enumerate(steps, 1):
                self._step(f"[{number}/{len(steps)}] {step}", step)
        except FetchError as error:
            raise DeclinedError(f"{self.source.name}: {error}. {RESUME}") from None
        finally:
            counts = "; ".join(f"{result}: {count}" for result, count in self.results.items())
            print(f"Studies {counts}." if counts else "No study was found.")
        if self.results[Result.FAILED]:
            typer.echo(RESUME, err=True)
        return not any(self.results[x] for x in (Result.FAILED, Result.NO_CT, Result.NOT_FOUND))

    def _check_service(self) -> None:
        with self.store.read() as session:
            listens, works = (heartbeats.alive(session, role) for role in ("listener", "worker"))
        moves = isinstance(self.source, DicomSource) and self.source.retrieve == "move"
        if moves and not listens and not self.dry_run:
            raise DeclinedError("C-MOVE sends to the service's listener; start the service first")
        if not works and not self.dry_run:
            typer.echo("No worker is running. The studies will wait for one.", err=True)

    def _step(self, where: str, step: date | str) -> None:
        if isinstance(step, date):
            found = find_on(self.store, self.source, step)
        elif not (found := find_by_accession(self.store, self.source, step)):
            self._note(where, Result.NOT_FOUND)
            return
        if not found:
            typer.echo(f"{where}: no CT", err=True)
        for number, each in enumerate(found, 1):
            name = "".join(filter(str.isprintable, each.details.accession_number)) or each.uid
            which = f", study {number} of {len(found)} ({name})" if isinstance(step, date) else ""
            self._study(f"{where}{which}", each, named=isinstance(step, str))

    def _study(self, where: str, found: Found, named: bool) -> None:
        options = {"named": named, "deliver": self.deliver, "dry_run": self.dry_run}
        try:
            self._note(where, backfill_study(self.store, self.source, found, **options))
            self.failures_in_a_row = 0
        except FetchError as error:
            self._note(where, Result.FAILED, f": {error}")
            self.failures_in_a_row += 1
            if isinstance(error, NoRoomError) or self.failures_in_a_row >= FAILURES_IN_A_ROW:
                raise

    def _note(self, where: str, result: Result, more: str = "") -> None:
        self.results[result] += 1
        typer.echo(f"{where}: {result}{more}", err=True)
