"""Write a cohort's results."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from lobewise.errors import DeclinedError
from lobewise.fitting.cohort import Flags
from lobewise.profiles.table import as_cell

PREDICTIONS_FILE = "predictions.csv"
FIXED_FOLDER = "huang_fixed"
REFIT_FOLDER = "schuster_refitted"


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DeclinedError(f"The results cannot be written to {out}: {error.strerror}.") from error


def prepare_folder(out: Path) -> None:
    """Make the folder and try it: better to learn of a fault now than after the work."""
    with writing_to(out):
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()


def write_predictions(
    path: Path, patients: Sequence[str], positive: Flags, columns: Mapping[str, Mapping[str, float]]
) -> None:
    """`columns` holds each model's probabilities, by patient."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["patient", "positive", *columns])
        for patient, label in zip(patients, positive, strict=True):
            scores = [f"{c[patient]:.6f}" if patient in c else "" for c in columns.values()]
            writer.writerow([as_cell(patient), int(label), *scores])
