"""pyradiomics' batch table: a row for each image and mask, and a row of features for each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from lobewise import radiomics
from lobewise.errors import DeclinedError
from lobewise.fitting import paths
from lobewise.fitting.numbers import is_missing, readings
from lobewise.fitting.options import Track, silently
from lobewise.fitting.sheet import read_sheet, text
from lobewise.radiomics.inputs import Label
from lobewise.radiomics.parameters import ParameterSource, load_parameters
from lobewise.report.signs import letters


@dataclass(frozen=True)
class Case:
    """`cells` is the table's row. `layer` is pyradiomics' label channel."""

    cells: dict[str, str]
    image: Path | None
    mask: Path | None
    label: Label = None
    layer: str | None = None


def read_cases(path: Path) -> list[Case]:
    """The columns Image and Mask, and if they are there Label and Label_channel."""
    sheet = read_sheet(path, "Image")
    images, masks = (paths.read_paths(sheet, sheet.find(n), path.parent) for n in ("Image", "Mask"))
    if not sheet.rows:
        raise DeclinedError(f"{path.name} has no rows under its header.")
    cases = []
    for row, image, mask in zip(sheet.rows, images, masks, strict=True):
        cells = {name: text(cell) for name, cell in zip(sheet.header, row, strict=True) if name}
        given = {letters(n): _plain(c) for n, c in cells.items() if not is_missing(c)}
        cases.append(Case(cells, image, mask, given.get("label"), given.get("labelchannel")))
    return cases


def _plain(label: str) -> str:
    """A number as its digits, however a spreadsheet wrote it. A segment's name stays."""
    return text(next(iter(readings(label).values()), label))


def write_maps(
    maps: Iterator[tuple[str, sitk.Image]], folder: Path, prefix: str = ""
) -> dict[str, str]:
    """Each map as compressed NRRD. Returns the files' names, by feature."""
    files = {}
    for name, image in maps:
        folder.mkdir(parents=True, exist_ok=True)
        files[name] = f"{prefix}{name}.nrrd"
        try:
            sitk.WriteImage(image, folder / files[name], useCompression=True, compressionLevel=1)
        except RuntimeError as error:
            raise OSError(0, str(error).strip().splitlines()[-1]) from error
    return files


@dataclass(frozen=True)
class Request:
    """What to measure in every case. With a `maps_folder`, each feature is a map in it."""

    params: ParameterSource = None
    label: Label = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    each_label: bool = False
    maps_folder: Path | None = None


def measure_case(case: Case, request: Request, prefix: str = "") -> list[dict[str, Any]]:
    """One row of features, or one for each label."""
    if case.image is None or case.mask is None:
        raise DeclinedError("The row needs both an image and a mask.")
    settings = dict(request.settings) | ({"label_channel": case.layer} if case.layer else {})
    given, label = (case.image, case.mask, request.params), case.label or request.label
    if request.maps_folder:
        maps = radiomics.extract_maps(*given, label=label, settings=settings)
        return [write_maps(maps, request.maps_folder, prefix)]
    if request.each_label:
        return radiomics.extract_labels(*given, settings=settings)
    return [radiomics.extract(*given, label=label, settings=settings)]


def measure_cases(path: Path, request: Request, track: Track = silently) -> list[dict[str, Any]]:
    """Each row of the table with its features, or with the cause under `declined`."""
    if request.params is not None:
        load_parameters(request.params, 3)  # A faulty file is one error, and not one in each row.
    cases, rows = read_cases(path), []
    for number, case in enumerate(track(cases, "Measuring", len(cases)), start=1):
        try:
            found = measure_case(case, request, f"Case-{number}_")
        except DeclinedError as refusal:
            found = [{"declined": str(refusal)}]
        for row in found:
            # The table's own `label` may be a diagnosis.
            own = {f"mask_{k}" if k in ("label", "name", "layer") else k: v for k, v in row.items()}
            rows.append({**case.cells, "declined": "", **own})
    return rows
