"""Co-occurrence features of windows, from each pair's sum s and difference d."""

from collections.abc import Collection
from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.counting import EPSILON
from lobewise.radiomics.glcm import FEATURES, maximal_correlation
from lobewise.radiomics.region import Array
from lobewise.radiomics.windows.window import Window, fetch, spread

# The features that need each further pass over the pairs.
_PASSES = (
    {"ClusterShade", "ClusterProminence"},
    {"Id", "Idm", "Idn", "Idmn", "InverseVariance"},
    {"JointEnergy", "JointEntropy", "Imc1", "Imc2"},
    {"Imc1", "Imc2"},
    {"MaximumProbability"},
    {"SumEntropy"},
    {"DifferenceEntropy"},
    {"MCC"},
)


def glcm_windows(
    level: Array, centres: Array, window: Window, top: int, wanted: Collection[str]
) -> Array:
    """The mean over those directions in which a window has a pair."""
    d = np.arange(top + 1.0)
    inverse = np.divide(1, d**2, out=np.zeros_like(d), where=d > 0)
    weights = np.column_stack([*(1 / (1 + x) for x in (d, d**2, d / top, (d / top) ** 2)), inverse])
    passes = tuple(not names.isdisjoint(wanted) for names in _PASSES)
    records, used = np.zeros(len(centres), FEATURES), np.zeros(len(centres))
    _sum_directions(level, centres, window, weights, passes, records, used)
    records.view(float).reshape(len(used), -1)[:] /= np.where(used, used, np.nan)[:, None]
    # As in pyradiomics, this one mean is undefined as soon as one direction is.
    records["JointAverage"][used < len(window.steps)] = np.nan
    return records


@kernel(error_model="numpy")
def _sum_directions(
    level: Array,
    centres: Array,
    window: Window,
    weights: Array,
    passes: tuple[bool, ...],
    records: Array,
    used: Array,
) -> None:
    far, near, within, steps, c_log_c = window
    cluster, inverse, joint, marginal, maximum, by_sum, by_difference, mcc = passes
    levels, room = len(weights), len(far) + 1
    cube, table = np.zeros(len(within), np.uint16), np.zeros(levels * levels, np.uint16)
    cells, keys = np.empty(room, np.uint32), np.empty(2 * room, np.uint32)
    s, d = np.empty(room, np.uint32), np.empty(room, np.uint32)
    for v in range(len(centres)):
        f, voxels = records[v], fetch(level, centres[v], far, near, cube, cells)
        for step in steps:
            found = np.uint32(0)
            for n in range(voxels):
                a, b = np.int64(cube[cells[n]]), np.int64(cube[cells[n] + step])
                s[found], d[found] = a + b, abs(a - b)
                found = np.uint32(found + (b != 0))
            if not found:
                continue
            used[v] += 1
            pairs = np.int64(found)
            mean, varies = _add_moments(s, d, pairs, f)
            if cluster:
                _add_cluster(s, pairs, mean, f)
            if inverse:
                _add_inverse(d, pairs, weights, f)
            if by_sum:
                f.SumEntropy += spread(s, pairs, table, c_log_c)[0]
            if by_difference:
                f.DifferenceEntropy += spread(d, pairs, table, c_log_c)[0]
            if joint or maximum:
                entropy = _add_joint(s, d, pairs, levels, keys, table, c_log_c, f)
                if marginal and varies:
                    _list_levels(s, d, pairs, keys)
                    own = spread(keys, 2 * pairs, table, c_log_c)[0]
                    information = max(2 * own - entropy, 0.0)
                    f.Imc1 -= information / own
                    f.Imc2 += np.sqrt(1 - np.exp(-2 * information))
            if mcc:
                _list_levels(s, d, pairs, keys)
                f.MCC += _mcc(keys, pairs, table) if levels > 2 else 1.0


@kernel(error_model="numpy")
def _add_moments(s: Array, d: Array, pairs: int, f: Any) -> tuple[Any, Any]:
    """Returns the mean of s, and whether the pairs hold more than one level."""
    s1 = s2 = d1 = d2 = np.int64(0)
    for n in range(pairs):
        total, difference = np.int32(s[n]), np.int32(d[n])
        s1, s2 = s1 + total, s2 + np.int32(total * total)
        d1, d2 = d1 + difference, d2 + np.int32(difference * difference)
    share = 1 / pairs
    tendency, contrast = (pairs * s2 - s1 * s1) * share * share, d2 * share
    variance = (tendency + contrast) / 4
    f.JointAverage += s1 * share / 2
    f.SumAverage += s1 * share
    f.Autocorrelation += (s2 - d2) * share / 4
    f.ClusterTendency += tendency
    f.Contrast += contrast
    f.DifferenceAverage += d1 * share
    f.DifferenceVariance += (pairs * d2 - d1 * d1) * share * share
    f.SumSquares += variance
    f.Correlation += (tendency - contrast) / 4 / (variance + EPSILON) if variance else 1.0
    return s1 * share, variance > 0


@kernel(error_model="numpy", fastmath={"reassoc"})
def _add_cluster(s: Array, pairs: int, mean: float, f: Any) -> None:
    shade = prominence = 0.0
    for n in range(pairs):
        x = np.int32(s[n]) - mean
        shade += x * x * x
        prominence += (x * x) * (x * x)
    f.ClusterShade += shade / pairs
    f.ClusterProminence += prominence / pairs


@kernel(error_model="numpy")
def _add_inverse(d: Array, pairs: int, weights: Array, f: Any) -> None:
    plain = moment = normalised = normalised_moment = variance = 0.0
    for n in range(pairs):
        plain += weights[d[n], 0]
        moment += weights[d[n], 1]
        normalised += weights[d[n], 2]
        normalised_moment += weights[d[n], 3]
        variance += weights[d[n], 4]
    f.Id += plain / pairs
    f.Idm += moment / pairs
    f.Idn += normalised / pairs
    f.Idmn += normalised_moment / pairs
    f.InverseVariance += variance / pairs


@kernel(error_model="numpy")
def _add_joint(
    s: Array, d: Array, pairs: int, levels: int, keys: Array, table: Array, c_log_c: Array, f: Any
) -> float:
    """Returns the joint entropy. A pair of unequal levels is shared between two cells."""
    for n in range(pairs):
        keys[n] = d[n] * levels + (s[n] >> 1)
        table[keys[n]] += 1
    logs, squares, largest, unequal = 0.0, 0, 0, 0
    for n in range(pairs):
        count = table[keys[n]]
        table[keys[n]] = 0
        halves = np.int64(count) << (d[n] == 0)
        logs += c_log_c[count]
        squares += halves * count
        largest = max(largest, halves)
        unequal += d[n] != 0
    entropy = (c_log_c[pairs] - logs + unequal) / pairs
    f.JointEntropy += entropy
    f.JointEnergy += squares / (2 * pairs * pairs)
    f.MaximumProbability += largest / (2 * pairs)
    return entropy


@kernel
def _list_levels(s: Array, d: Array, pairs: int, keys: Array) -> None:
    """Each pair's lower level, and then each one's higher level."""
    for n in range(pairs):
        keys[n], keys[pairs + n] = (s[n] - d[n]) >> 1, (s[n] + d[n]) >> 1


@kernel(error_model="numpy")
def _mcc(keys: Array, pairs: int, table: Array) -> float:
    """On the window's own levels, numbered anew."""
    ranks, marginal, found = np.empty(2 * pairs, np.uint32), np.zeros(2 * pairs + 1), 0
    for n in range(2 * pairs):
        if not table[keys[n]]:
            found += 1
            table[keys[n]] = found
        ranks[n] = table[keys[n]]
        marginal[ranks[n]] += 0.5 / pairs
    for n in range(2 * pairs):
        table[keys[n]] = 0
    p = np.full(pairs, 1 / pairs)
    return maximal_correlation(ranks[:pairs], ranks[pairs:], p, marginal[: found + 1])
