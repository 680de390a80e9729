"""The grey level co-occurrence matrix: how often level i lies next to level j."""

from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.counting import EPSILON, entropy, merge, tally
from lobewise.radiomics.names import IMAGE_CLASSES
from lobewise.radiomics.region import Array

FEATURES = np.dtype([(name, float) for name in IMAGE_CLASSES["glcm"]])
MAX_LANCZOS_STEPS = 200


def glcm_features(rank: Array, gray: Array, previous: Array, with_mcc: bool = True) -> Array:
    """A record of features for each direction along which some voxels touch."""
    features = np.zeros(len(previous), FEATURES)
    used = np.zeros(len(previous), bool)
    for direction, record in enumerate(features):
        rows, columns, p, marginal = _cooccurrence(rank, previous[direction], len(gray))
        if len(p):
            used[direction] = True
            _describe(rows, columns, p, marginal, gray, record)
            if with_mcc:
                # pyradiomics defines it as 1 where the whole region has one level.
                flat = len(gray) <= 2
                record["MCC"] = 1 if flat else maximal_correlation(rows, columns, p, marginal)
    return features[used]


@kernel
def _cooccurrence(rank: Array, previous: Array, ranks: int) -> tuple[Array, Array, Array, Array]:
    """The symmetric matrix as its cells with row <= column, and its marginal.

    `p` is the probability of the pair in either order, so it sums to 1.
    """
    pairs = np.empty(len(previous), np.uint32)
    for v in range(len(previous)):
        a, b = rank[v], rank[previous[v]]
        pairs[v] = min(a, b) * ranks + max(a, b)
    keys, counts = tally(pairs, ranks * ranks)
    outside = 0  # Pairs that leave the mask are in row 0.
    while outside < len(keys) and keys[outside] < ranks:
        outside += 1
    keys, p = keys[outside:], counts[outside:]
    total = p.sum()
    rows, columns = np.empty(len(p), np.uint32), np.empty(len(p), np.uint32)
    marginal = np.zeros(ranks)
    for n in range(len(p)):
        rows[n], columns[n] = divmod(keys[n], ranks)
        marginal[rows[n]] += p[n]
        marginal[columns[n]] += p[n]
        p[n] /= total
    for n in range(ranks):
        marginal[n] /= max(2 * total, 1)
    return rows, columns, p, marginal


@kernel(error_model="numpy")
def _describe(rows: Array, columns: Array, p: Array, px: Array, gray: Array, f: Any) -> None:
    top = gray[-1]
    for n in range(len(gray)):
        f.JointAverage += px[n] * gray[n]
    mean = f.JointAverage
    for n in range(len(gray)):
        f.SumSquares += px[n] * (gray[n] - mean) ** 2

    sums, differences = np.empty(len(p), np.int64), np.empty(len(p), np.int64)
    covariance = information = 0.0
    for n in range(len(p)):
        i, j = gray[rows[n]], gray[columns[n]]
        cell = p[n] if i == j else p[n] / 2
        sums[n], differences[n] = i + j, j - i
        f.Autocorrelation += p[n] * i * j
        f.JointEnergy += p[n] * cell
        f.JointEntropy -= p[n] * np.log2(cell + EPSILON)
        f.MaximumProbability = max(f.MaximumProbability, cell)
        covariance += p[n] * (i - mean) * (j - mean)
        information += p[n] * np.log2((cell + EPSILON) / (px[rows[n]] * px[columns[n]] + EPSILON))
    f.Correlation = covariance / (f.SumSquares + EPSILON) if f.SumSquares else 1.0
    f.Imc1 = -information / entropy(px) if information else 0.0
    f.Imc2 = np.sqrt(1 - np.exp(-2 * max(information, 0.0)))

    ks, p_sum = merge(sums, p, 2 * int(top) + 1)
    f.SumAverage = 2 * mean
    f.SumEntropy = entropy(p_sum)
    for n in range(len(ks)):
        f.ClusterTendency += p_sum[n] * (ks[n] - 2 * mean) ** 2
        f.ClusterShade += p_sum[n] * (ks[n] - 2 * mean) ** 3
        f.ClusterProminence += p_sum[n] * (ks[n] - 2 * mean) ** 4

    ks, p_difference = merge(differences, p, int(top))
    f.DifferenceEntropy = entropy(p_difference)
    for n in range(len(ks)):
        k, pk = float(ks[n]), p_difference[n]
        f.Contrast += pk * k**2
        f.DifferenceAverage += pk * k
        f.Id += pk / (1 + k)
        f.Idm += pk / (1 + k**2)
        f.Idn += pk / (1 + k / top)
        f.Idmn += pk / (1 + (k / top) ** 2)
        f.InverseVariance += pk / k**2 if k else 0.0
    for n in range(len(ks)):
        f.DifferenceVariance += p_difference[n] * (ks[n] - f.DifferenceAverage) ** 2


@kernel(error_model="numpy")
def maximal_correlation(rows: Array, columns: Array, p: Array, px: Array) -> float:
    """The maximal correlation coefficient.

    It is the second largest eigenvalue, by magnitude, of B = p(i, j) / sqrt(px(i) px(j)). The
    first is 1, with eigenvector sqrt(px), so Lanczos' iteration runs orthogonally to that. Unlike
    a dense solver, it needs neither levels² memory nor levels³ time.
    """
    b = np.empty(len(p))
    for n in range(len(p)):
        b[n] = p[n] / 2 / np.sqrt(px[rows[n]] * px[columns[n]] + EPSILON)
    steps = min(len(px), MAX_LANCZOS_STEPS)
    basis = np.empty((steps + 1, len(px)))
    diagonal, beside = np.zeros(steps), np.zeros(steps)
    w = np.empty(len(px))
    for n in range(len(px)):
        basis[0, n] = np.sqrt(px[n])
        w[n] = np.sin(1.0 + n * n) if px[n] else 0.0  # Any start without a pattern will do.
    radius, size = 0.0, 0
    while size < steps:
        beside[size] = _orthogonalise(w, basis[: size + 1])
        if beside[size] < 1e-9:
            break
        q = basis[size + 1]
        for n in range(len(px)):
            q[n], w[n] = w[n] / beside[size], 0.0
        for n in range(len(p)):
            w[rows[n]] += b[n] * q[columns[n]]
            w[columns[n]] += b[n] * q[rows[n]]
        diagonal[size] = _dot(w, q)
        size += 1
        if size % 8 == 0:
            if size > 8 and _bounds_spectrum(diagonal[:size], beside, radius + 1e-13):
                return radius
            radius = _spectral_radius(diagonal[:size], beside)
    return _spectral_radius(diagonal[:size], beside)


@kernel(fastmath={"reassoc"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for n in range(len(a)):
        total += a[n] * b[n]
    return total


@kernel
def _orthogonalise(w: Array, basis: Array) -> float:
    """Remove the basis from `w`, twice against rounding, and return the length that is left."""
    for _ in range(2):
        for k in range(len(basis) - 1, -1, -1):
            q = basis[k]
            share = _dot(w, q)
            for n in range(len(w)):
                w[n] -= share * q[n]
    return np.sqrt(_dot(w, w))


@kernel(error_model="numpy")
def _bounds_spectrum(diagonal: Array, beside: Array, bound: float) -> bool:
    """Whether bound ± T are both positive definite, for a symmetric tridiagonal T."""
    upper = lower = np.inf
    for n in range(len(diagonal)):
        upper = bound - diagonal[n] - beside[n] ** 2 / upper
        lower = bound + diagonal[n] - beside[n] ** 2 / lower
        if upper <= 0 or lower <= 0:
            return False
    return True


@kernel
def _spectral_radius(diagonal: Array, beside: Array) -> float:
    low, high = 0.0, 1.0
    for _ in range(48):
        middle = (low + high) / 2
        if _bounds_spectrum(diagonal, beside, middle):
            high = middle
        else:
            low = middle
    return low
