"""`lobewise batch`: every scan of a folder or a table, one after another."""

import fcntl
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from lobewise import extras as optional
from lobewise.analysis import Analysis, Models
from lobewise.cohorts.folders import Entry, find_scans, without_ending
from lobewise.cohorts.results import RECORD_FILE, RESULTS_FILE, SLICES_FILE, Done, write_results
from lobewise.cohorts.tables import Join, read_scan_list
from lobewise.cohorts.thumbnails import (
    PAGE_FILE,
    THUMBNAIL_FILE,
    is_doubtful,
    write_page,
    write_thumbnail,
)
from lobewise.errors import DeclinedError
from lobewise.extras import CUSTOM_PREFIX, Extras, write_extras
from lobewise.fitting.files import prepare_folder, writing_to
from lobewise.fitting.options import Track, silently
from lobewise.fitting.paths import exists
from lobewise.forms.registry import FORMS
from lobewise.outputs import write_outputs
from lobewise.profiles.row import ScanStatus
from lobewise.resumable import Measured, measure_once, read_measured, scan_key

SCANS_FOLDER = "scans"
_SCAN_FILES = (*FORMS, *optional.FILES, THUMBNAIL_FILE)


@dataclass(frozen=True, repr=False)
class BatchResult:
    """How many entries had each `scan_status`, and the names of those whose masks are doubtful."""

    counts: dict[str, int]
    doubtful: list[str]
    notes: list[str]
    table: Path
    page: Path

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        return (
            f"Scans: {counts}. Doubtful masks: {len(self.doubtful)}.\n"
            f"Table: {self.table}\nThumbnails: {self.page}"
        )


def run_batch(
    source: Path,
    out: Path,
    models: Models,
    extras: Extras,
    join: Path | None = None,
    sheet: str | None = None,
    track: Track = silently,
) -> BatchResult:
    """Analyse what is new or changed, and then write the tables and the page from all of it."""
    notes: list[str] = []
    own = {(out / name).resolve() for name in (RESULTS_FILE, SLICES_FILE, optional.REGIONS_FILE)}
    root, target = source.resolve(), out.resolve()
    inside = root == target or root.is_relative_to(target / SCANS_FOLDER)
    if inside or own & {path.resolve() for path in (source, join) if path}:
        raise DeclinedError("The results would overwrite their own input. Choose another --out.")
    table = Join(join, sheet, notes) if join else None
    if source.is_dir():
        found = find_scans(root, target if target.is_relative_to(root) else None, track)
        entries = [entry for entry in found if not (join and entry.scan == join.resolve())]
    elif without_ending(source.name) != source.name:
        raise DeclinedError(
            "A batch takes a folder or a table. Unpack an archive of many scans, and give one scan"
            " to `lobewise analyze`."
        )
    else:
        entries = read_scan_list(source, sheet, notes)
    prepare_folder(out)
    done, custom = [], dict[str, None]()
    with writing_to(out), _alone_in(out):
        folders = [out / SCANS_FOLDER / name for name in _folder_names(entries)]
        pairs = zip(entries, folders, strict=True)
        for entry, folder in track(pairs, "Analysing scans", len(entries)):
            measured = _measure(entry, folder, models, extras)
            custom |= dict.fromkeys(n for n in measured.features if n.startswith(CUSTOM_PREFIX))
            entry = table.added_to(entry, measured.row) if table else entry
            brief = measured.model_copy(update={"features": {}, "texture_slices": []})
            done.append(Done(entry, folder, brief))
        write_results(out, done, list(custom), extras.regions)
        write_page(out, done)
    if not any(one.brief.row for one in done):
        first = done[0].brief.reason if done else ""
        raise DeclinedError(f"No scan could be analysed; {out / RESULTS_FILE} says why. {first}")
    counts = Counter(one.brief.status for one in done)
    return BatchResult(
        counts={status.value: counts[status] for status in ScanStatus if counts[status]},
        doubtful=[one.entry.name for one in done if is_doubtful(one)],
        notes=[*notes, *(table.notes() if table else ())],
        table=out / RESULTS_FILE,
        page=out / PAGE_FILE,
    )


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    with (out / ".lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DeclinedError(f"Another batch is writing to {out}.") from None
        except OSError:  # Some network file systems have no locks.
            pass
        yield


def _folder_names(entries: Sequence[Entry]) -> list[str]:
    """Readable and safe. A digest tells apart those that would be equal, and ends a long one."""
    names = [re.sub(r"[^\w.-]+", "_", without_ending(e.name)).strip("._-") for e in entries]
    uses = Counter(name.casefold() for name in names)
    for at, (name, entry) in enumerate(zip(names, entries, strict=True)):
        if uses[name.casefold()] > 1 or not 0 < len(name.encode()) <= 120:
            digest = sha256(ascii((entry.name, entry.scan, entry.mask)).encode()).hexdigest()
            names[at] = f"{name[-50:]}_{digest[:10]}"
    return names


def _measure(entry: Entry, folder: Path, models: Models, extras: Extras) -> Measured:
    files = [folder / name for name in _SCAN_FILES]
    given = {
        path.resolve()
        for path in (entry.scan, entry.mask)
        if isinstance(path, Path) and exists(path)
    }
    if not given.isdisjoint(file.resolve() for file in files):
        reason = f"Its results in {folder} would overwrite its own input. Give that another name."
        return Measured(status=ScanStatus.DECLINED, reason=reason)
    if entry.scan is None:
        return Measured(status=ScanStatus.DECLINED, reason="The row names no scan.")
    if isinstance(entry.scan, Path) and not exists(entry.scan):
        # What is there stays: the disk with the scans may just be unplugged.
        return Measured(status=ScanStatus.DECLINED, reason="The scan does not exist.")

    def keep(analysis: Analysis, measured: Measured) -> None:
        write_outputs(analysis, folder)
        custom, warnings = write_extras(analysis, folder, extras)
        write_thumbnail(analysis, folder)
        measured.features |= {n: v for n, v in custom.items() if n.startswith(CUSTOM_PREFIX)}
        measured.warnings += warnings

    folder.mkdir(parents=True, exist_ok=True)
    record, needed = folder / RECORD_FILE, ["report.json", "report.pdf", THUMBNAIL_FILE]
    needed += ["lobes.nii.gz", "lesions.nii.gz", *[optional.REGIONS_FILE] * extras.regions]
    lost = not all((folder / name).exists() for name in needed)
    if lost and (earlier := read_measured(record)) and earlier.row:
        record.unlink()
    key = scan_key(entry.scan, entry.mask, models, extras)
    measured = measure_once(entry.scan, entry.mask, models, record, key, keep)
    if not measured.row:  # Another scan's results must not stand under this one's name.
        optional.remove_extras(folder)
        for file in files:
            file.unlink(missing_ok=True)
        with suppress(OSError):
            folder.rmdir()
    return measured
