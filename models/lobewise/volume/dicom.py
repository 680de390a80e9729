"""One DICOM series to a volume in HU."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.elements import PIXEL_DATA, NotDicomError, map_file, walk
from lobewise.volume.grid import AIR_HU
from lobewise.volume.header import InstanceHeader, read_header
from lobewise.volume.hounsfield import check_and_clear_padding, to_int16
from lobewise.volume.limits import MIN_SLICES, check_size
from lobewise.volume.model import Volume
from lobewise.volume.pixels import CorruptPixelsError, Frames
from lobewise.volume.source import SourceSeries
from lobewise.volume.stack import Slice, Stack, build_stack

_THREADS = min(os.cpu_count() or 1, 8)
_STRAY_HU = 25  # In 37 real scans, no slice came within 35 HU of this.


def read_headers(files: Iterable[Path]) -> tuple[dict[Path, InstanceHeader], list[str]]:
    """The headers of the files that are sound DICOM, and a warning about broken ones."""
    headers, faults = {}, []
    for path in sorted(files):
        try:
            headers[path] = read_header(path)
        except NotDicomError:
            continue
        except DeclinedError as error:
            faults.append(str(error))
    if not headers:
        raise DeclinedError(faults[0] if faults else "No DICOM file was found.")
    if faults:
        return headers, [f"Files that could not be read were left out ({len(faults)}). {faults[0]}"]
    return headers, []


def load_series(
    headers: dict[Path, InstanceHeader], warnings: Sequence[str] = (), as_stored: bool = False
) -> Volume:
    """Decode a series whose headers have been read. A corrupt image counts as a missing one.

    `as_stored` keeps the values below air, as other radiomics tools read them.
    """
    stack = build_stack(list(headers.values()))
    _, rows, columns = stack.grid.shape_zyx
    check_size(len(stack.slices), rows, columns, sum(path.stat().st_size for path in headers))
    hu, corrupt = _decode(stack, list(headers))
    if corrupt:
        del hu
        note = f"Images with corrupt pixel data were left out ({len(corrupt)})."
        headers = _without(headers, corrupt)
        if not headers:
            raise CorruptPixelsError
        try:
            stack = build_stack(list(headers.values()))
        except DeclinedError as error:
            raise DeclinedError(f"{note} What remains cannot be used. {error}") from error
        hu, corrupt = _decode(stack, list(headers))
        if corrupt:
            raise DeclinedError("Several images of the series have corrupt pixel data.")
        warnings = [*warnings, note]
    if not as_stored:
        check_and_clear_padding(hu)
    hu = _regular(hu, stack.z)
    return Volume(hu, stack.grid, (*warnings, *stack.warnings), SourceSeries.from_stack(stack))


def load_frame(path: Path, header: InstanceHeader, index: int = 0) -> NDArray[np.int16]:
    """One image of a series that `load_series` has taken, in HU."""
    frame = header.frames[index]
    assert frame.plane is not None
    return _to_hu(_open_frames(path, header)[index], Slice(0, index, header, frame, frame.plane))


def _open_frames(path: Path, header: InstanceHeader) -> Frames:
    assert header.pixels is not None
    data = walk(map_file(path), {PIXEL_DATA}).elements[PIXEL_DATA]
    return Frames(data, header.transfer_syntax_uid, header.pixels, len(header.frames))


def _without(
    headers: dict[Path, InstanceHeader], slices: list[Slice]
) -> dict[Path, InstanceHeader]:
    """The headers with some frames' planes taken away, and without the files that have no other."""
    paths, kept = list(headers), dict(headers)
    for s in slices:
        header = kept.pop(paths[s.instance])
        frames = list(header.frames)
        frames[s.frame_index] = s.frame.model_copy(update={"plane": None})
        if any(frame.plane for frame in frames):
            kept[paths[s.instance]] = header.model_copy(update={"frames": tuple(frames)})
    return kept


def _decode(stack: Stack, paths: list[Path]) -> tuple[NDArray[np.int16], list[Slice]]:
    """The slices in HU, and those of them that are corrupt."""
    hu = np.zeros((len(stack.slices), *stack.grid.shape_zyx[1:]), np.int16)
    decoded = np.zeros(len(hu), bool)
    by_instance = defaultdict(list)
    for k, s in enumerate(stack.slices):
        by_instance[s.instance].append(k)

    def open_frames(instance: int) -> Frames:
        return _open_frames(paths[instance], stack.slices[by_instance[instance][0]].header)

    def fill(k: int, frames: Frames | None) -> None:
        s = stack.slices[k]
        with suppress(CorruptPixelsError):
            hu[k] = _to_hu((frames or open_frames(s.instance))[s.frame_index], s)
            decoded[k] = True

    # Threads, since a Celery child may not fork. A multi-frame file is opened once for all of them.
    with ThreadPoolExecutor(_THREADS) as pool:
        singles = [slices[0] for slices in by_instance.values() if len(slices) == 1]
        list(pool.map(fill, singles, repeat(None)))
        for instance, slices in by_instance.items():
            if len(slices) > 1:
                list(pool.map(fill, slices, repeat(open_frames(instance))))
    step = max(hu.shape[2] // 32, 1)
    decoded[decoded.copy()] = ~_unlike_neighbours(hu[:, ::step, ::step][decoded])
    return hu, [s for s, sound in zip(stack.slices, decoded, strict=True) if not sound]


def _unlike_neighbours(hu: NDArray[np.int16]) -> NDArray[np.bool_]:
    """The slices that differ from two neighbours far more than those do from each other.

    JPEG has no checksum, so this is the only sign of damage in the middle of a code stream.
    """
    if len(hu) < MIN_SLICES:
        return np.zeros(len(hu), bool)
    values = np.maximum(hu, AIR_HU).astype(np.float32)
    before, after = np.arange(len(hu)) - 1, np.arange(len(hu)) + 1
    before[0], after[-1] = 2, -3

    def apart(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        return np.abs(a - b).mean(axis=(1, 2))

    nearer = np.minimum(apart(values, values[before]), apart(values, values[after]))
    return nearer > 2 * apart(values[before], values[after]) + _STRAY_HU


def _to_hu(stored: NDArray[Any], s: Slice) -> NDArray[np.int16]:
    slope, intercept = s.frame.slope, s.frame.intercept
    extremes = (int(stored.min()), int(stored.max()), intercept)
    if slope == 1 and intercept.is_integer() and max(map(abs, extremes)) < 2**14:
        hu = stored.astype(np.int16) + np.int16(intercept)
    else:
        hu = to_int16(stored * slope + intercept)
    padding = s.header.pixels.padding if s.header.pixels else None
    if padding and max(value * slope + intercept for value in padding) > AIR_HU:
        # Such a value may also be tissue, so only its runs from each end of a row are padding.
        match = (stored >= padding[0]) & (stored <= padding[1])
        hu[np.logical_and.accumulate(match, axis=1)] = AIR_HU
        hu[np.logical_and.accumulate(match[:, ::-1], axis=1)[:, ::-1]] = AIR_HU
    return hu


def _regular(hu: NDArray[np.int16], z: NDArray[np.float64]) -> NDArray[np.int16]:
    """Slices at the fractional places `z`, interpolated to whole ones."""
    if np.array_equal(z, np.arange(len(hu))):
        return hu
    regular = np.empty((round(z[-1]) + 1, *hu.shape[1:]), np.int16)
    for k, place in enumerate(np.interp(np.arange(len(regular)), z, np.arange(len(hu)))):
        below, weight = int(place), np.float32(place % 1)
        if weight:
            regular[k] = np.rint(hu[below] * (1 - weight) + hu[below + 1] * weight)
        else:
            regular[k] = hu[below]
    return regular
