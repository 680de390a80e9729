"""NRRD, MetaImage and images in memory, by way of SimpleITK.

SimpleITK is imported on first use: the listener and the gateway never need it.
"""

from __future__ import annotations

import gzip
import zlib
from math import prod
from os import SEEK_END, PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from nibabel.spatialimages import SpatialImage
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid
from lobewise.volume.limits import check_size
from lobewise.volume.nifti import is_beyond_itk, is_nifti, read_grid, read_nifti

if TYPE_CHECKING:
    import SimpleITK as sitk

ImageSource: TypeAlias = "str | PathLike[str] | sitk.Image | SpatialImage"

MAX_VOXELS = 2**31
ITK_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")


def as_path(source: object) -> Path | None:
    """The path that a source names, or None if it is in memory."""
    return Path(source) if isinstance(source, str | PathLike) else None


def is_itk_file(path: Path) -> bool:
    return path.suffix.lower() in ITK_SUFFIXES and path.is_file()


def open_image(source: ImageSource, role: str, scan: bool = False) -> sitk.Image:
    """An image file, or an image of SimpleITK or nibabel. A `scan` has a CT volume's limits."""
    import SimpleITK as sitk

    if isinstance(source, sitk.Image):
        return source
    if isinstance(source, SpatialImage):
        return _from_nibabel(source)
    if (path := as_path(source)) is None:
        raise DeclinedError(
            f"The {role} must be a path, or an image of SimpleITK or nibabel, which says where its"
            f" voxels lie. This is a {type(source).__name__}."
        )
    if not path.is_file():
        raise DeclinedError(f"The {role} {path} is not a file.")
    if is_nifti(path) and is_beyond_itk(path):
        return to_itk(*read_nifti(path))
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        check_voxels((*reader.GetSize(), reader.GetNumberOfComponents()), role)
        if scan and reader.GetDimension() == 3:
            _check_scan(path, reader)
        if is_nifti(path) and reader.HasMetaDataKey("vox_offset"):
            _check_whole(path, reader)
        return reader.Execute()
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        cause = str(error).strip().splitlines()[-1]
        raise DeclinedError(f"The {role} file {path} cannot be read: {cause}") from error


def check_voxels(size: Any, role: str) -> None:
    if prod(size) > MAX_VOXELS:
        raise DeclinedError(f"The {role} has more than {MAX_VOXELS:,} voxels.")


def _check_scan(path: Path, reader: sitk.ImageFileReader) -> None:
    columns, rows, slices = reader.GetSize()
    holds_its_voxels = path.suffix.lower() in (".nrrd", ".mha")
    check_size(slices, rows, columns, path.stat().st_size if holds_its_voxels else None)
    if path.suffix.lower() in (".nrrd", ".nhdr") and not reader.HasMetaDataKey("NRRD_space"):
        raise DeclinedError("The NRRD file states no orientation, so left and right are unknown.")


def _check_whole(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK reads a NIfTI file that was cut short without complaint."""
    offset, bits = (float(reader.GetMetaData(key)) for key in ("vox_offset", "bitpix"))
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, SEEK_END) < offset + prod(reader.GetSize()) * bits / 8:
            raise EOFError("it ends before its last voxel")


def _from_nibabel(image: Any) -> sitk.Image:
    from nibabel.nifti1 import Nifti1Image

    grid = read_grid(Nifti1Image.from_image(image).header)
    values = np.asanyarray(image.dataobj).reshape(grid.shape_zyx[::-1]).T
    return to_itk(values.astype(values.dtype.newbyteorder("="), copy=False), grid)


def grid_of(image: sitk.Image) -> Grid:
    """A 2D image lies in the plane z = 0, as a grid of one slice."""
    count = image.GetDimension()
    affine = np.eye(4)
    affine[:count, :count] = np.reshape(image.GetDirection(), (count, -1)) * image.GetSpacing()
    affine[:count, 3] = image.GetOrigin()
    return Grid((1, *image.GetSize()[::-1])[-3:], affine)


def to_itk(values: NDArray[Any], grid: Grid) -> sitk.Image:
    """On a tilted scan, the slice spacing is taken across the slices, so that volumes are true."""
    import SimpleITK as sitk

    image, spacing = sitk.GetImageFromArray(values), grid.spacing_xyz_mm
    if not np.isclose(across := 1000 * grid.voxel_ml / spacing[:2].prod(), spacing[2], 1e-5):
        spacing[2] = across
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(grid.affine[:3, 3].tolist())
    image.SetDirection((grid.affine[:3, :3] / spacing).ravel().tolist())
    return image
