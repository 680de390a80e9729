"""Sparse histograms. Texture matrices are kept as their non-zero cells, whatever the range."""

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.region import Array

EPSILON = float(np.spacing(1))  # pyradiomics adds this inside logarithms and to denominators.


@kernel
def is_dense(size: int, keys: int) -> bool:
    """Whether a table of this size is quicker than sorting the keys, and small enough."""
    return size <= min(64 * keys + (1 << 16), 1 << 24)


@kernel
def tally(keys: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys, all below `size`, in rising order, and how often each occurs."""
    if not is_dense(size, len(keys)):
        return merge(keys.astype(np.int64), np.ones(len(keys)), size)
    counts = np.zeros(size, np.uint32)
    for key in keys:
        counts[key] += 1
    return _occupied(counts)


@kernel
def merge(keys: Array, weights: Array, size: int) -> tuple[Array, Array]:
    """The distinct keys, all below `size`, in rising order, and the total weight of each."""
    if is_dense(size, len(keys)):
        totals = np.zeros(size)
        for n in range(len(keys)):
            totals[keys[n]] += weights[n]
        return _occupied(totals)
    distinct, totals, last = np.empty(len(keys), np.int64), np.zeros(len(keys)), -1
    for n in np.argsort(keys, kind="mergesort"):
        if last < 0 or keys[n] != distinct[last]:
            last += 1
            distinct[last] = keys[n]
        totals[last] += weights[n]
    return distinct[: last + 1], totals[: last + 1]


@kernel
def _occupied(histogram: Array) -> tuple[Array, Array]:
    room = 1
    for key in range(len(histogram)):
        room += histogram[key] != 0
    keys, totals, found = np.empty(room, np.int64), np.empty(room), 0
    for key in range(len(histogram)):
        keys[found], totals[found] = key, histogram[key]
        found += histogram[key] != 0
    return keys[:found], totals[:found]


@kernel
def entropy(probabilities: Array) -> float:
    bits = 0.0
    for p in probabilities:
        bits -= p * np.log2(p + EPSILON)
    return bits
