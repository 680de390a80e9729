"""Runs, zones and dependences in windows. Each lists its groups by grey level i and size j."""

from collections.abc import Collection
from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.region import Array
from lobewise.radiomics.sizes import FAMILIES, FORMULAS, NAMED
from lobewise.radiomics.windows.window import Window, fetch, spread

_RUNS, _ZONES = FAMILIES.index("glrlm"), FAMILIES.index("glszm")


def size_windows(
    family: str,
    level: Array,
    centres: Array,
    window: Window,
    top: int,
    alpha: int,
    wanted: Collection[str],
) -> Array:
    """For runs, the mean over those directions in which some line meets two voxels."""
    kind = FAMILIES.index(family)
    passes = tuple(any(word in name for name in wanted) for word in ("Entropy", "Uniformity"))
    inverse_squares = 1 / np.arange(max(top, len(window.far)) + 1.0).clip(1) ** 2
    records, used = np.zeros(len(centres), FORMULAS), np.zeros(len(centres))
    _sum_groups(kind, level, centres, window, top, alpha, inverse_squares, passes, records, used)
    records.view(float).reshape(len(used), -1)[:] /= np.where(used, used, np.nan)[:, None]
    return records.view(NAMED[kind])


@kernel(error_model="numpy")
def _sum_groups(
    kind: int,
    level: Array,
    centres: Array,
    window: Window,
    top: int,
    alpha: int,
    inverse_squares: Array,
    passes: tuple[bool, ...],
    records: Array,
    used: Array,
) -> None:
    far, near, within, steps, c_log_c = window
    room = len(far) + 1
    cube, table = np.zeros(len(within), np.uint16), np.zeros((top + 1) * room, np.uint16)
    cells, scratch = np.empty(room, np.uint32), np.zeros(len(within), np.uint32)
    i, j = np.empty(room, np.uint32), np.empty(room, np.uint32)
    for v in range(len(centres)):
        f, voxels = records[v], fetch(level, centres[v], far, near, cube, cells)
        for direction in range(len(steps) if kind == _RUNS else 1):
            if kind == _RUNS:
                groups = _runs(cube, cells, voxels, steps[direction], within, scratch, i, j)
            elif kind == _ZONES:
                groups = _zones(cube, cells, voxels, steps, scratch, i, j)
            else:
                groups = _dependences(cube, cells, voxels, steps, alpha, i, j)
            if not groups:
                continue
            used[v] += 1
            f.percentage += groups / voxels
            _add_moments(i, j, groups, inverse_squares, f)
            if passes[1]:
                by_gray = spread(i, groups, table, c_log_c)[1]
                by_size = spread(j, groups, table, c_log_c)[1]
                f.gray_nonuniformity_normalized += by_gray
                f.size_nonuniformity_normalized += by_size
                f.gray_nonuniformity += by_gray * groups
                f.size_nonuniformity += by_size * groups
            if passes[0]:
                for n in range(groups):
                    j[n] = j[n] * (top + 1) + i[n]
                f.entropy += spread(j, groups, table, c_log_c)[0]


@kernel
def _runs(
    cube: Array, cells: Array, voxels: int, step: int, within: Array, run: Array, i: Array, j: Array
) -> Any:
    groups, touching = np.uint32(0), False
    for n in range(voxels):
        at = cells[n]
        gray, after = cube[at], cube[at + step]
        run[at] = 1 + run[at - step] * np.uint32(cube[at - step] == gray)
        i[groups], j[groups] = gray, run[at]
        groups = np.uint32(groups + (after != gray))
        touching |= after != 0
    for n in range(0 if touching else voxels):
        beyond = np.int64(cells[n] + step)
        while within[beyond]:
            touching |= cube[beyond] != 0
            beyond += step
    return groups * touching


@kernel
def _zones(
    cube: Array, cells: Array, voxels: int, steps: Array, queue: Array, i: Array, j: Array
) -> int:
    """Flood each zone, and take it out of the cube."""
    groups = 0
    for n in range(voxels):
        gray = cube[cells[n]]
        if gray == 0:
            continue
        queue[0] = cells[n]
        cube[cells[n]] = 0
        done, size = 0, 1
        while done < size:
            at = queue[done]
            done += 1
            for step in steps:
                for beside in (at + step, at - step):
                    if cube[beside] == gray:
                        queue[size] = beside
                        cube[beside] = 0
                        size += 1
        i[groups], j[groups] = gray, size
        groups += 1
    return groups


@kernel
def _dependences(
    cube: Array, cells: Array, voxels: int, steps: Array, alpha: int, i: Array, j: Array
) -> int:
    for n in range(voxels):
        at = cells[n]
        gray, size = np.int64(cube[at]), np.int64(1)
        low = np.maximum(gray - alpha, 1)
        span = np.uint64(gray + alpha - low)  # A level below `low` wraps round, far beyond it.
        for step in steps:
            size += np.uint64(cube[at + step] - low) <= span
            size += np.uint64(cube[at - step] - low) <= span
        i[n], j[n] = gray, size
    return voxels


@kernel(error_model="numpy", fastmath={"reassoc"})
def _add_moments(i: Array, j: Array, groups: int, inverse_squares: Array, f: Any) -> None:
    small = low = small_low = small_high = large_low = large_high = 0.0
    i1 = i2 = j1 = j2 = 0.0
    for n in range(groups):
        gray, size = float(np.int32(i[n])), float(np.int32(j[n]))
        dark, short = inverse_squares[i[n]], inverse_squares[j[n]]
        i1, i2, j1, j2 = i1 + gray, i2 + gray * gray, j1 + size, j2 + size * size
        small += short
        low += dark
        small_low += short * dark
        small_high += short * gray * gray
        large_low += size * size * dark
        large_high += size * size * gray * gray
    share = 1 / groups
    f.small += small * share
    f.large += j2 * share
    f.low += low * share
    f.high += i2 * share
    f.small_low += small_low * share
    f.small_high += small_high * share
    f.large_low += large_low * share
    f.large_high += large_high * share
    f.gray_variance += (groups * i2 - i1 * i1) * share * share
    f.size_variance += (groups * j2 - j1 * j1) * share * share
