"""How large an input may be. Each limit is checked on headers, before any pixel is decoded."""

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Grid

MIN_SLICES = 8
MAX_SLICES = 5000
MAX_SIDE_PIXELS = 4096
MAX_DECODED_BYTES = 3 << 30  # 5,000 slices of 512 px, or 1,500 of 1,024 px
MAX_INFLATED_BYTES = 512 << 20  # one deflated DICOM file
MAX_EXPANSION = 100  # Noise keeps real CT under about 5 when lossless, and 30 when lossy.
SMALL_BYTES = 128 << 20  # Up to here, any expansion is harmless.
MAX_ZIP_FILES = 50_000
MAX_ZIP_BYTES = 8 << 30  # unpacked
MAX_ELEMENTS = 1_000_000  # 5,000 enhanced frames have about 400,000
MAX_NESTING = 32


def check_size(
    slices: int,
    rows: int,
    columns: int,
    stored_bytes: int | None = None,
    max_voxels: int | None = None,
) -> None:
    """Decline an image that is past a limit. `stored_bytes` is its size on disk."""
    if max_voxels and (voxels := slices * rows * columns) > max_voxels:
        raise DeclinedError(
            f"The image has {voxels:,} voxels; the limit for this scan is {max_voxels:,}."
        )
    if max(rows, columns) > MAX_SIDE_PIXELS:
        raise DeclinedError(
            f"The image claims {columns} x {rows} pixels; the limit is {MAX_SIDE_PIXELS} a side."
        )
    if slices > MAX_SLICES:
        raise DeclinedError(f"The image has {slices} slices; the limit is {MAX_SLICES}.")
    if (size := slices * rows * columns * 2) > MAX_DECODED_BYTES:
        raise DeclinedError(
            f"The image would decode to {size / 2**30:.1f} GiB; "
            f"the limit is {MAX_DECODED_BYTES >> 30} GiB."
        )
    if stored_bytes is not None and size > max(SMALL_BYTES, MAX_EXPANSION * stored_bytes):
        raise DeclinedError(
            f"The image claims {size >> 20} MiB, over {MAX_EXPANSION} times its size on disk, "
            "which is past the limit for a real scan."
        )


def check_geometry(grid: Grid, what: str) -> None:
    spacing = grid.spacing_xyz_mm
    if not (
        abs(grid.affine).max() < 1e6
        and 0.01 < spacing.min() <= spacing.max() < 50
        and grid.voxel_ml * 1000 > 0.4 * spacing.prod()
    ):
        raise DeclinedError(f"The {what}'s voxel size or orientation is impossible for CT.")
