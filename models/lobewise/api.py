"""What `import lobewise` offers. Each function does what the command of its name does."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from lobewise.errors import DeclinedError
from lobewise.fitting.options import (
    ControlBy,
    FitOptions,
    Method,
    TableOptions,
    Track,
    reporting,
    silently,
)

if TYPE_CHECKING:
    from collections.abc import Callable

    from lobewise.analysis import Models
    from lobewise.cohorts.batch import BatchResult
    from lobewise.fitting.run import FitResult
    from lobewise.fitting.validate import ValidationResult
    from lobewise.notebook import Result
    from lobewise.radiomics.parameters import ParameterSource
    from lobewise.volume.images import ImageSource
    from lobewise.volume.reading import ScanSource

# Each function imports what it needs, so that a fit on a table never loads torch.

File: TypeAlias = str | PathLike[str]
# Whether to show bars, or a function to call with (stage, done, total).
Progress: TypeAlias = "bool | Callable[[str, int, int], None]"


def analyze(
    path: "ScanSource", models: "Models | None" = None, lesions: "ImageSource | None" = None
) -> "Result":
    """Analyse one chest CT: a DICOM folder or zip, NIfTI, NRRD, MetaImage, or an image in memory.

    `lesions` is a mask to measure in the place of the network's. `models` comes from `load_models`.
    The result has `report`, `features`, `segmentation` and `volume`, and `save(folder)`.
    Raises `DeclinedError`, with the reason, if no lungs can be measured.
    """
    from lobewise import analysis
    from lobewise.notebook import Result

    return Result(**vars(analysis.analyze(path, models, lesions)))


def load_models(
    weights_dir: File | None = None,
    diagnosis_dir: File | None = None,
    device: str | None = None,
    prevalence: float | None = None,
) -> "Models":
    """The shipped networks and diagnostic models, or a site's own in their place."""
    from lobewise import analysis

    return analysis.load_models(_path(weights_dir), _path(diagnosis_dir), device, prevalence)


def batch(
    source: File,
    out: File,
    *,
    join: File | None = None,
    sheet: str | None = None,
    regions: bool = False,
    processed: bool = False,
    params: "ParameterSource" = None,
    models: "Models | None" = None,
    progress: Progress = True,
) -> "BatchResult":
    """Analyse every scan of a folder, or of a table of paths, into `out`. A second call resumes.

    `join` is a table of diagnoses and other columns, by scan, patient or accession number.
    The result's `table` is results.csv, which `fit` and `validate` take as it is.
    """
    from lobewise.cohorts.batch import run_batch
    from lobewise.extras import Extras

    extras = Extras.checked(regions, processed, params)
    with tracking(progress) as track:
        models = models or load_models()
        return run_batch(Path(source), Path(out), models, extras, _path(join), sheet, track)


def fit(
    cohort: Any, out: File, *, label: str, progress: Progress = True, **options: Any
) -> "FitResult":
    """Fit and validate the models of Huang, Schuster and Wu, and write them to `out`.

    `cohort` is a CSV or xlsx file, a pandas DataFrame or a batch's result. `options` are those of
    the command: positive, negative, class_names, patient, site, sheet, ignore, signs, covariates,
    features, controls, control_by, methods, cohort_name, notes, reference, bootstraps, repeats,
    seed and weights_dir.
    """
    from lobewise.fitting import run

    if "cohort_name" in options:
        options["cohort"] = options.pop("cohort_name")
    chosen = FitOptions(label, **_typed(options))
    if chosen.repeats < 1 or chosen.bootstraps < 0 or chosen.seed < 0:
        raise DeclinedError("repeats must be 1 or more, and bootstraps and seed 0 or more.")
    with _as_file(cohort) as path, tracking(progress) as track:
        return run.fit(path, Path(out), chosen, track)


def validate(
    cohort: Any,
    out: File,
    *,
    label: str,
    models: "File | FitResult | None" = None,
    other_patients: bool = False,
    progress: Progress = True,
    **options: Any,
) -> "ValidationResult":
    """Score fitted models on other patients, by hospital too if a column names them.

    `models` is a fit's result or its folder; without it, the shipped models are scored. `cohort`
    is as for `fit`. `options` are positive, negative, patient, site, sheet, ignore and weights_dir.
    """
    from lobewise.fitting.validate import validate

    folder = _path(getattr(models, "out", models))
    chosen = TableOptions(label, **_typed(options))
    with _as_file(cohort) as path, tracking(progress) as track:
        return validate(path, folder, Path(out), chosen, track, other_patients)


@contextmanager
def tracking(progress: Progress) -> Iterator[Track]:
    """Bars in a terminal or a notebook, and a line at each tenth of the way in a log."""
    if not isinstance(progress, bool):
        yield reporting(progress)
        return
    if not progress:
        yield silently
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal:

        def say(stage: str, done: int, total: int) -> None:
            if done and 10 * done // total > 10 * (done - 1) // total:
                print(f"{stage}: {done} of {total}", file=sys.stderr, flush=True)

        yield reporting(say)
        return
    columns = (*bars.Progress.get_default_columns(), bars.MofNCompleteColumn())
    with bars.Progress(*columns, console=console, speed_estimate_period=600) as display:

        def track(items: Iterable[Any], description: str, total: int) -> Iterable[Any]:
            return display.track(items, total, description=description)

        yield track


def _path(file: Any) -> Path | None:
    return None if file is None else Path(file)


def _typed(options: Mapping[str, Any]) -> dict[str, Any]:
    """One name may stand for a list of them, a word for its choice, and a number for a label."""
    typed = {name: value for name, value in options.items() if value is not None}
    for name in typed.keys() & {
        "ignore",
        "signs",
        "covariates",
        "features",
        "controls",
        "notes",
        "methods",
    }:
        typed[name] = (typed[name],) if isinstance(typed[name], str) else tuple(typed[name])
    converters: dict[str, Any] = {
        "methods": lambda names: tuple(map(Method, names)),
        "control_by": ControlBy,
        "weights_dir": Path,
        "positive": str,
        "negative": str,
    }
    return typed | {name: converters[name](typed[name]) for name in typed.keys() & converters}


@contextmanager
def _as_file(cohort: Any) -> Iterator[Path]:
    """A DataFrame is read as its CSV would be, so its paths to scans must be absolute."""
    if not hasattr(cohort, "to_csv"):
        yield Path(getattr(cohort, "table", cohort))
        return
    with TemporaryDirectory(prefix="lobewise-") as folder:
        cohort.to_csv(path := Path(folder, "cohort.csv"), index=any(cohort.index.names))
        yield path
