"""NIfTI files to and from arrays on a grid.

nibabel reads the header, because SimpleITK refuses the sheared grid of a tilted scan and takes a
truncated file for a whole one.
"""

import gzip
import logging
import zlib
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid
from lobewise.volume.limits import check_geometry, check_size

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns
_QUIET = logging.Logger(__name__, logging.CRITICAL + 1)
_CORRUPT = "The NIfTI file is truncated or corrupt."
_SLAB_BYTES = 1 << 22


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz")) and path.is_file()


def read_nifti(
    path: Path,
    convert: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray,
    scan: bool = False,
    max_voxels: int | None = None,
) -> tuple[NDArray[Any], Grid]:
    """A 3D image's rescaled values, and its grid. `convert` narrows them a slab at a time.

    A scan, unlike a mask, is declined if it is compressed beyond belief.
    """
    try:
        with path.open("rb") as raw:
            file = _unzipped(raw)
            header = _read_header(file)
            grid = read_grid(header)
            slices, rows, columns = grid.shape_zyx
            check_size(slices, rows, columns, path.stat().st_size if scan else None, max_voxels)
            return _read_values(file, header, grid.shape_zyx, convert), grid
    except DeclinedError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DeclinedError(f"The NIfTI file cannot be opened: {error.strerror}.") from error
    except (HeaderDataError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise DeclinedError(_CORRUPT) from error


def write_nifti(path: Path, values: NDArray[Any], grid: Grid) -> None:
    """Write NIfTI-1, compressed if the name ends in .gz."""
    header = Nifti1Header()
    header.set_data_dtype(values.dtype)
    header.set_data_shape(values.shape[::-1])
    header.set_xyzt_units("mm")
    header.set_sform(_RAS_TO_LPS @ grid.affine, code="scanner")
    header.set_qform(_RAS_TO_LPS @ grid.affine, code="scanner")  # without any shear
    with path.open("wb") as raw:
        zipped = path.suffix.lower() == ".gz"
        with gzip.GzipFile("", "wb", 1, raw, mtime=0) if zipped else raw as file:
            header.write_to(file)
            for plane in values:
                file.write(np.ascontiguousarray(plane).data)


def is_beyond_itk(path: Path) -> bool:
    """Whether a file is NIfTI-2, which ITK refuses, or sheared, which it refuses or straightens."""
    try:
        with path.open("rb") as raw:
            header = _read_header(_unzipped(raw))
        grid = read_grid(header)
    except (OSError, HeaderDataError, zlib.error, EOFError, ValueError):
        return False
    sheared = 1000 * grid.voxel_ml < (1 - 1e-5) * grid.spacing_xyz_mm.prod()
    return sheared or isinstance(header, Nifti2Header)


def _unzipped(raw: BufferedReader) -> IO[bytes]:
    return cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw


def _read_header(file: IO[bytes]) -> Any:
    block = file.read(Nifti2Header.sizeof_hdr)
    kinds = [kind for kind in (Nifti1Header, Nifti2Header) if kind.may_contain_header(block)]
    if not kinds:
        raise DeclinedError("The file is not NIfTI.")
    header = kinds[0](block[: kinds[0].sizeof_hdr], check=False)
    if not 0 <= header["vox_offset"] < 1 << 26:
        raise DeclinedError(_CORRUPT)
    header.check_fix(_QUIET, error_level=40)
    return header


def read_grid(header: Any) -> Grid:
    shape = header.get_data_shape()
    if len(shape) < 3 or min(shape) < 1 or max(shape[3:], default=1) > 1:
        raise DeclinedError(f"The NIfTI file is not one 3D image: its shape is {shape}.")
    if header.get_data_dtype().kind not in "iuf":
        raise DeclinedError("The NIfTI file holds colours or complex numbers.")
    if not (header["sform_code"] or header["qform_code"]):
        raise DeclinedError("The NIfTI file states no orientation, so left and right are unknown.")
    affine = _RAS_TO_LPS @ np.nan_to_num(header.get_best_affine(), nan=np.inf, posinf=np.inf)
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1.0)
    grid = Grid(shape[2::-1], affine)
    check_geometry(grid, "NIfTI file")
    return grid


def _read_values(
    file: IO[bytes],
    header: Any,
    shape_zyx: tuple[int, ...],
    convert: Callable[[NDArray[Any]], NDArray[Any]],
) -> NDArray[Any]:
    stored = header.get_data_dtype()
    slope, intercept = header.get_slope_inter()

    def values(block: bytes) -> NDArray[Any]:
        slab = np.frombuffer(block, stored).astype(stored.newbyteorder("="), copy=False)
        if slope is not None and (slope, intercept) != (1, 0):
            slab = slab * slope + intercept
        return convert(slab)

    # Untouched pages cost nothing, so neither a false claim nor a mask's emptiness takes memory.
    out = np.zeros(shape_zyx, values(b"").dtype)
    flat, step = out.reshape(-1), _SLAB_BYTES // stored.itemsize
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    for start in range(0, flat.size, step):
        slab = flat[start : start + step]
        if len(block := file.read(slab.size * stored.itemsize)) < slab.size * stored.itemsize:
            raise DeclinedError(_CORRUPT)
        if (converted := values(block)).any():
            slab[:] = converted
    file.read(1)  # gzip checks its CRC on reaching the end.
    return out
