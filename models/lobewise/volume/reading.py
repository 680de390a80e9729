"""Whatever a user gives as a scan, to a volume: DICOM, a zip of it, an image file or an image."""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.archive import is_zip, unpacked
from lobewise.volume.choice import rank_series
from lobewise.volume.dicom import load_series, read_headers
from lobewise.volume.grid import Grid
from lobewise.volume.header import InstanceHeader
from lobewise.volume.hounsfield import check_and_clear_padding, to_int16
from lobewise.volume.images import ImageSource, as_path, grid_of, is_itk_file, open_image
from lobewise.volume.limits import MIN_SLICES, check_geometry, check_size
from lobewise.volume.model import Volume
from lobewise.volume.nifti import is_nifti, read_nifti

# A tuple holds the DICOM files of one study.
ScanSource: TypeAlias = "ImageSource | tuple[Path, ...]"

_JOINED = "Each slice had a series UID of its own. They were read as one series."


def read_volume(source: ScanSource) -> Volume:
    """The best volume of a source, going by headers and values but not by anatomy."""
    return next(read_volumes(source))


def read_volumes(source: ScanSource, series_uid: str | None = None) -> Iterator[Volume]:
    """Each usable series in turn, best first, decoded when asked for. Declines if there is none.

    If a DICOM source holds the series `series_uid`, that is the only one.
    """
    path = as_path(source)
    if path and not path.exists():
        raise DeclinedError("The input does not exist.")
    if isinstance(source, tuple):
        yield from _read_study(list(source), series_uid)
    elif path and is_nifti(path):
        yield _checked(*read_nifti(path, convert=to_int16, scan=True))
    elif path and not is_itk_file(path):
        yield from read_dicom(path, series_uid)
    else:
        yield _read_image(source)


def read_dicom(
    path: Path, series_uid: str | None, as_stored: bool = False
) -> Generator[Volume, None, None]:
    """The volumes of a folder, a zip or a multi-frame file."""
    if is_zip(path):
        with unpacked(path) as files:
            yield from _read_study(files, series_uid, as_stored)
    else:
        yield from _read_study(files_under(path), series_uid, as_stored)


def files_under(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def _read_image(source: ImageSource) -> Volume:
    import SimpleITK as sitk

    image = open_image(source, "image", scan=True)
    values = sitk.GetArrayViewFromImage(image)
    if (image.GetDimension(), values.ndim) != (3, 3) or values.dtype.kind not in "iuf":
        raise DeclinedError("The image must be 3D, with one real number for each voxel.")
    check_size(*image.GetSize()[::-1])
    check_geometry(grid := grid_of(image), "image")
    hu = np.empty(values.shape, np.int16)
    for z, plane in enumerate(values):
        hu[z] = to_int16(plane)
    return _checked(hu, grid)


def _checked(hu: NDArray[np.int16], grid: Grid) -> Volume:
    if min(hu.shape) < MIN_SLICES:
        raise DeclinedError(f"The image has too few slices: a volume needs {MIN_SLICES}.")
    check_and_clear_padding(hu)
    return Volume(hu, grid)


def _rejoin(headers: dict[Path, InstanceHeader]) -> set[str]:
    """Undo an anonymiser that gave each slice a series of its own. Returns the joined series."""
    sizes = Counter(header.series_instance_uid for header in headers.values())
    alike = defaultdict(list)
    for path, header in headers.items():
        if header.is_ct and sizes[header.series_instance_uid] == len(header.frames) == 1:
            frame, series = header.frames[0], (header.series_number, header.series_description)
            alike[header.identity, series, frame.thickness_mm, frame.kernel].append(path)
    joined = set()
    for paths in alike.values():
        if len(paths) >= MIN_SLICES:
            joined.add(uid := min(headers[path].series_instance_uid for path in paths))
            for path in paths:
                headers[path] = headers[path].model_copy(update={"series_instance_uid": uid})
    return joined


def _read_study(
    files: list[Path], series_uid: str | None, as_stored: bool = False
) -> Iterator[Volume]:
    headers, warnings = read_headers(files)
    joined = _rejoin(headers)
    headers = {p: h for p, h in headers.items() if h.series_instance_uid == series_uid} or headers
    ranking = rank_series(headers.values())
    usable = [series.series_instance_uid for series in ranking if series.usable]
    studies = {
        (header.identity.patient_id, header.identity.study_instance_uid)
        for header in headers.values()
        if header.series_instance_uid in usable
    }
    if len(studies) > 1:
        raise DeclinedError(
            f"The folder holds CT series of {len(studies)} studies or patients. "
            "Give one study, or use lobewise batch."
        )
    reasons, found = [], False
    for series in ranking:
        if not series.usable:
            reasons.append(series.reason)
            continue
        uid = series.series_instance_uid
        members = {path: h for path, h in headers.items() if h.series_instance_uid == uid}
        try:
            volume = load_series(members, warnings + [_JOINED] * (uid in joined), as_stored)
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
