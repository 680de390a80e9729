"""A user's path, be it a DICOM folder, a multi-frame file or NIfTI, to a volume."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path

from lobewise.errors import DeclinedError
from lobewise.volume.choice import rank_series
from lobewise.volume.dicom import load_series, read_headers
from lobewise.volume.hounsfield import check_and_clear_padding, to_int16
from lobewise.volume.limits import MIN_SLICES
from lobewise.volume.model import Volume
from lobewise.volume.nifti import is_nifti, read_nifti


def read_volume(path: str | PathLike[str]) -> Volume:
    """The best volume at a path, going by headers and values but not by anatomy."""
    return next(read_volumes(path))


def read_volumes(path: str | PathLike[str]) -> Iterator[Volume]:
    """Each usable series in turn, best first, decoded when asked for. Declines if there is none."""
    path = Path(path)
    if not path.exists():
        raise DeclinedError("The input does not exist.")
    if is_nifti(path):
        yield _read_nifti_volume(path)
    else:
        files = [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]
        yield from _read_study(files)


def _read_nifti_volume(path: Path) -> Volume:
    hu, grid = read_nifti(path, convert=to_int16, scan=True)
    if min(hu.shape) < MIN_SLICES:
        raise DeclinedError(f"The image has too few slices: a volume needs {MIN_SLICES}.")
    check_and_clear_padding(hu)
    return Volume(hu, grid)


def _read_study(files: list[Path]) -> Iterator[Volume]:
    headers, warnings = read_headers(files)
    ranking = rank_series(headers.values())
    usable = [series.series_instance_uid for series in ranking if series.usable]
    studies = {
        (header.identity.patient_id, header.identity.study_instance_uid)
        for header in headers.values()
        if header.series_instance_uid in usable
    }
    if len(studies) > 1:
        raise DeclinedError(
            f"The folder holds CT series of {len(studies)} studies or patients. Give one study."
        )
    reasons, found = [], False
    for series in ranking:
        if not series.usable:
            reasons.append(series.reason)
            continue
        uid = series.series_instance_uid
        try:
            volume = load_series(
                {path: h for path, h in headers.items() if h.series_instance_uid == uid}, warnings
            )
        except DeclinedError as error:
            reasons.append(str(error))
            continue
        if reasons:
            passed_over = f"A better-ranked series could not be used. {reasons[0]}"
            volume = replace(volume, warnings=(*volume.warnings, passed_over))
        found = True
        yield volume
        del volume
    if not found:
        raise DeclinedError(" ".join(dict.fromkeys([*reasons, *warnings])))
