"""First-order statistics of windows."""

from collections.abc import Collection

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.firstorder import FEATURES, OF_ORDER, add_moments, add_order, mean_of
from lobewise.radiomics.region import Array
from lobewise.radiomics.windows.window import Window, spread

_SMALL = 343


def first_order_windows(
    level: Array,
    values: Array,
    centres: Array,
    window: Window,
    shift: float,
    voxel_mm3: float,
    wanted: Collection[str],
) -> Array:
    """`values` are NaN outside the mask."""
    records = np.full(len(centres), np.nan, FEATURES)
    ordered = not OF_ORDER.isdisjoint(wanted)
    _describe_each(level, values, centres, window, shift, voxel_mm3, ordered, records)
    return records


@kernel(error_model="numpy")
def _describe_each(
    level: Array,
    values: Array,
    centres: Array,
    window: Window,
    shift: float,
    voxel_mm3: float,
    ordered: bool,
    records: Array,
) -> None:
    far, table = window.far, np.zeros(1 << 16, np.uint16)
    grays, found = np.empty(len(far) + 1, np.uint32), np.empty(len(far) + 1)
    in_order = np.empty(len(far))
    for v in range(len(centres)):
        f, voxels, defined = records[v], 0, 0
        for offset in far:
            at = np.uint64(centres[v] + offset)
            grays[voxels], found[defined] = level[at], values[at]
            voxels += level[at] != 0
            defined += not np.isnan(values[at])
        f.Entropy, f.Uniformity = spread(grays, voxels, table, window.c_log_c)
        if defined:
            add_moments(found[:defined], mean_of(found[:defined]), shift, voxel_mm3, f)
        if defined and ordered:
            _sort(found[:defined], in_order)
            add_order(in_order[:defined], f)


@kernel
def _sort(values: Array, out: Array) -> None:
    """A value's place is the number of smaller ones. In a small window that beats branching."""
    if len(values) > _SMALL:
        for n, at in enumerate(np.argsort(values, kind="mergesort")):
            out[n] = values[at]
        return
    for n in range(len(values)):
        out[n] = np.nan
    for x in values:
        place = 0
        for n in range(len(values)):
            place += values[n] < x
        out[place] = x
    for n in range(1, len(values)):
        if np.isnan(out[n]):  # Equal values took one place.
            out[n] = out[n - 1]
