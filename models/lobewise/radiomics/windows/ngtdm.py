"""Grey tone differences in windows."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.ngtdm import FEATURES, describe_tones
from lobewise.radiomics.region import Array
from lobewise.radiomics.windows.window import Window, fetch


def ngtdm_windows(level: Array, centres: Array, window: Window, top: int) -> Array:
    records = np.zeros(len(centres), FEATURES)
    _describe_each(level, centres, window, top, records)
    return records


@kernel(error_model="numpy")
def _describe_each(level: Array, centres: Array, window: Window, top: int, records: Array) -> None:
    far, near, within, steps, _ = window
    cube, cells = np.zeros(len(within), np.uint16), np.empty(len(far) + 1, np.uint32)
    row_of = np.full(top + 1, -1)
    gray, counts, s = np.empty(len(far)), np.empty(len(far)), np.empty(len(far))
    for v in range(len(centres)):
        rows = 0
        for n in range(fetch(level, centres[v], far, near, cube, cells)):
            at, total, around = cells[n], np.int64(0), 0
            for step in steps:
                after, before = np.int64(cube[at + step]), np.int64(cube[at - step])
                total += after + before
                around += (after != 0) + (before != 0)
            own = cube[at]
            if row_of[own] < 0:
                row_of[own] = rows
                gray[rows], counts[rows], s[rows] = own, 0.0, 0.0
                rows += 1
            row = row_of[own]
            counts[row] += 1
            s[row] += abs(gray[row] - total / around) if around else 0.0
        describe_tones(gray[:rows], counts[:rows], s[:rows], records[v])
        for row in range(rows):
            row_of[int(gray[row])] = -1
