"""How large an input may be. Each limit is checked on headers, before any pixel is decoded."""

from lobewise.errors import DeclinedError

MIN_SLICES = 8
MAX_SLICES = 5000
MAX_SIDE_PIXELS = 4096
MAX_DECODED_BYTES = 3 << 30  # 5,000 slices of 512 px, or 1,500 of 1,024 px
MAX_INFLATED_BYTES = 512 << 20  # one deflated DICOM file
MAX_ELEMENTS = 1_000_000  # 5,000 enhanced frames have about 400,000
MAX_NESTING = 32


def check_size(slices: int, rows: int, columns: int, bytes_per_voxel: int = 2) -> None:
    """Decline an image that is past a limit."""
    if max(rows, columns) > MAX_SIDE_PIXELS:
        raise DeclinedError(
            f"The image claims {columns} x {rows} pixels; the limit is {MAX_SIDE_PIXELS} a side."
        )
    if slices > MAX_SLICES:
        raise DeclinedError(f"The image has {slices} slices; the limit is {MAX_SLICES}.")
    if (size := slices * rows * columns * bytes_per_voxel) > MAX_DECODED_BYTES:
        raise DeclinedError(
            f"The image would decode to {size / 2**30:.1f} GiB; "
            f"the limit is {MAX_DECODED_BYTES >> 30} GiB."
        )
