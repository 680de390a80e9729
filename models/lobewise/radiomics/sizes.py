"""The three families that count groups of equal voxels by grey level i and size j.

A group is a straight run (GLRLM), a connected zone (GLSZM), or a voxel with its equal neighbours
(GLDM). One neighbour pass finds all three, and one set of formulas describes them.
"""

from typing import Any

import numpy as np

from lobewise.jit import kernel
from lobewise.radiomics.counting import EPSILON, tally
from lobewise.radiomics.levels import Levels
from lobewise.radiomics.region import Array, Neighbours

FAMILIES = ("glrlm", "glszm", "gldm")
# Each formula's name in those families.
NAMES = {
    "small": ("ShortRunEmphasis", "SmallAreaEmphasis", "SmallDependenceEmphasis"),
    "large": ("LongRunEmphasis", "LargeAreaEmphasis", "LargeDependenceEmphasis"),
    "low": ("LowGrayLevelRunEmphasis", "LowGrayLevelZoneEmphasis", "LowGrayLevelEmphasis"),
    "high": ("HighGrayLevelRunEmphasis", "HighGrayLevelZoneEmphasis", "HighGrayLevelEmphasis"),
    **{
        f"{size}_{level.lower()}": tuple(f"{group}{level}GrayLevelEmphasis" for group in groups)
        for size, groups in (
            ("small", ("ShortRun", "SmallArea", "SmallDependence")),
            ("large", ("LongRun", "LargeArea", "LargeDependence")),
        )
        for level in ("Low", "High")
    },
    "gray_nonuniformity": ("GrayLevelNonUniformity",) * 3,
    "gray_nonuniformity_normalized": ("GrayLevelNonUniformityNormalized",) * 3,
    "gray_variance": ("GrayLevelVariance",) * 3,
    "size_nonuniformity": (
        "RunLengthNonUniformity",
        "SizeZoneNonUniformity",
        "DependenceNonUniformity",
    ),
    "size_nonuniformity_normalized": (
        "RunLengthNonUniformityNormalized",
        "SizeZoneNonUniformityNormalized",
        "DependenceNonUniformityNormalized",
    ),
    "size_variance": ("RunVariance", "ZoneVariance", "DependenceVariance"),
    "entropy": ("RunEntropy", "ZoneEntropy", "DependenceEntropy"),
    "percentage": ("RunPercentage", "ZonePercentage", "DependencePercentage"),
}
FORMULAS = np.dtype([(formula, float) for formula in NAMES])
NAMED = [np.dtype([(names[n], float) for names in NAMES.values()]) for n in range(len(FAMILIES))]


def size_features(
    levels: Levels, neighbours: Neighbours, distant: Neighbours, alpha: int
) -> dict[str, Array]:
    """Records of features by family: one for each direction of the runs, else just one.

    Runs and zones join voxels that touch. A voxel depends on those of its `distant` neighbours
    whose level is within `alpha` of its own.
    """
    rank, gray = levels.rank, levels.gray
    voxels = len(rank) - 1
    dependence = np.ones(voxels, np.uint32)
    zone = np.arange(voxels, dtype=np.uint32)
    length = np.empty(voxels, np.uint32)
    runs = np.zeros(len(neighbours.previous), FORMULAS)
    for previous, record in zip(neighbours.previous, runs, strict=True):
        _join_equal(rank, previous, length, dependence, zone)
        _describe(rank, length, gray, record)
    if alpha or distant is not neighbours:
        dependence = _dependence(gray[rank], distant.previous, alpha)
    zones, dependences = np.zeros((2, 1), FORMULAS)
    _describe(rank, _zone_sizes(zone), gray, zones[0])
    _describe(rank, dependence, gray, dependences[0])
    records = (runs[list(neighbours.has_runs)], zones, dependences)
    return {family: records[n].view(NAMED[n]) for n, family in enumerate(FAMILIES)}


def _dependence(level: Array, previous: Array, alpha: int) -> Array:
    dependence = np.ones(len(level) - 1, np.uint32)
    for before in previous:
        close = (np.abs(level[:-1] - level[before]) <= alpha) & (before < len(dependence))
        dependence += close
        dependence[before[close]] += 1
    return dependence


@kernel
def _join_equal(
    rank: Array, previous: Array, length: Array, dependence: Array, zone: Array
) -> None:
    """Along one direction, join each voxel to the one before it if their levels are equal.

    Leaves each run's length at its last voxel and 0 at the others, adds to the dependences, and
    unites zones in a forest whose roots are their first voxels.
    """
    # Listed first, without a branch: whether two voxels are equal is close to a coin toss.
    equal, found = np.empty(len(previous), np.uint32), np.uint32(0)
    for v in range(len(previous)):
        length[v] = 1
        equal[found] = v
        found = np.uint32(found + (rank[v] == rank[previous[v]]))
    for v in equal[:found]:
        u = previous[v]
        length[v], length[u] = length[u] + 1, 0
        dependence[v] += 1
        dependence[u] += 1
        a, b = zone[zone[v]], zone[zone[u]]
        while zone[a] != a or zone[b] != b:
            zone[a], zone[b] = zone[zone[a]], zone[zone[b]]
            a, b = zone[a], zone[b]
        zone[v] = zone[u] = zone[max(a, b)] = min(a, b)


@kernel
def _zone_sizes(zone: Array) -> Array:
    """Each zone's size at its first voxel, and 0 at the others."""
    sizes = np.zeros(len(zone), np.uint32)
    for v in range(len(zone)):
        zone[v] = zone[zone[v]]  # A parent comes earlier, so it already points at the root.
        sizes[zone[v]] += 1
    return sizes


@kernel
def _matrix(rank: Array, size: Array, ranks: int) -> tuple[Array, Array, Array, Array]:
    """The sizes that occur, as the columns, then the row, column and count of each used cell."""
    largest = 0
    for v in range(len(size)):
        largest = max(largest, size[v])
    column_of = np.zeros(largest + 1, np.uint32)
    for v in range(len(size)):
        column_of[size[v]] = 1
    sizes, width = np.empty(largest), 0
    for j in range(1, largest + 1):
        if column_of[j]:
            sizes[width], column_of[j] = j, width
            width += 1
    cells, groups = np.empty(len(size), np.uint32), np.uint32(0)
    for v in range(len(size)):
        cells[groups] = rank[v] * width + column_of[size[v]]
        groups = np.uint32(groups + (size[v] > 0))
    keys, counts = tally(cells[:groups], ranks * width)
    return sizes[:width], keys // width, keys % width, counts


@kernel(error_model="numpy")
def _describe(rank: Array, size: Array, gray: Array, f: Any) -> None:
    """The features of the groups that `size` marks, one voxel for each."""
    sizes, rows, columns, counts = _matrix(rank, size, len(gray))
    groups = counts.sum()
    p_gray, p_size = np.zeros(len(gray)), np.zeros(len(sizes))
    mean_gray = mean_size = 0.0
    for n in range(len(counts)):
        row, column = rows[n], columns[n]
        p, i, j = counts[n] / groups, gray[row], sizes[column]
        p_gray[row] += p
        p_size[column] += p
        mean_gray += p * i
        mean_size += p * j
        f.small += p / j**2
        f.large += p * j**2
        f.low += p / i**2
        f.high += p * i**2
        f.small_low += p / (i * j) ** 2
        f.small_high += p * (i / j) ** 2
        f.large_low += p * (j / i) ** 2
        f.large_high += p * (i * j) ** 2
        f.entropy -= p * np.log2(p + EPSILON)
    for row in range(len(gray)):
        f.gray_nonuniformity_normalized += p_gray[row] ** 2
        f.gray_variance += p_gray[row] * (gray[row] - mean_gray) ** 2
    for column in range(len(sizes)):
        f.size_nonuniformity_normalized += p_size[column] ** 2
        f.size_variance += p_size[column] * (sizes[column] - mean_size) ** 2
    f.gray_nonuniformity = f.gray_nonuniformity_normalized * groups
    f.size_nonuniformity = f.size_nonuniformity_normalized * groups
    f.percentage = groups / len(size)
