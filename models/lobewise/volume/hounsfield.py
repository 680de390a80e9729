"""Check that values are Hounsfield units, and set padding to air."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import AIR_HU

_INT16 = np.iinfo(np.int16)


def to_int16(values: NDArray[Any]) -> NDArray[np.int16]:
    """Round to int16. What is undefined or too large to be tissue or metal becomes padding."""
    if values.dtype == np.int16:
        return values
    values = np.rint(values) if values.dtype.kind == "f" else values.astype(np.int64)
    # Padding of -2000 that is written as unsigned reads as 63536.
    fits = (values >= _INT16.min) & (values <= _INT16.max)
    return np.where(fits, values, _INT16.min).astype(np.int16)


def check_and_clear_padding(hu: NDArray[np.int16]) -> None:
    """Decline values without air and soft tissue in their places; raise padding to air in place."""
    sample = hu[tuple(slice(None, None, max(size // 64, 1)) for size in hu.shape)].ravel()
    below = sample[sample < -1500]
    padding = np.unique(below, return_counts=True)[1].max(initial=0)
    measured = sample[sample >= -1500]
    if not np.mean(sample < -600) > 0.005:
        cause = "nothing in it is as dark as air"
    elif not np.sum(np.abs(measured) < 250) > 0.02 * measured.size:
        cause = "almost nothing in it has the density of soft tissue"
    elif below.size - padding > 0.1 * sample.size:
        cause = "much of it lies far below air"
    else:
        np.maximum(hu, AIR_HU, out=hu)
        return
    raise DeclinedError(
        f"The image is not in Hounsfield units (HU): {cause}. "
        f"Its values run from {sample.min()} to {sample.max()}."
    )
