"""Do the lungs lie as the header says?

The shape of a pair of lungs, narrow above and hollow below, with the heart's notch at the front
and on the left, is summed up in its moments. Each of the 48 ways to turn or mirror the scan is
held against the moments of ordinary lungs.
"""

import json
from functools import cache
from itertools import permutations, product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lobewise.errors import DeclinedError
from lobewise.volume.grid import Mask

ORDINARY_SHAPE = Path(__file__).with_name("lung_shape.json")
# The powers of z, y and x. Means and variances are left out, so that size plays no part.
POWERS = [p for p in product(range(5), repeat=3) if 2 <= sum(p) <= 4 and sorted(p) != [0, 0, 2]]
# Distances are Mahalanobis'. Whole lungs lie at about 4.5, and one lung alone past 10.
RECOGNISED = 10
CLEARLY_NEARER = 1.1
MIRRORED_NEARER = 1.12

_TURNS = list(product(permutations(range(3)), product((1, -1), repeat=3)))
_FLIPS = {
    (-1, 1): "upside down",
    (1, -1): "back to front",
    (-1, -1): "upside down and back to front",
}


def shape_moments(lungs: Mask) -> NDArray[np.float64]:
    """A row of moments for each turn. The first is the scan as it is, and the second its mirror."""
    points = np.argwhere(lungs[::2, ::2, ::2])
    powers = ((points - points.mean(0)) / points.std(0).clip(1e-9))[..., None] ** np.arange(5)
    moments = np.einsum("na,nb,nc->abc", *powers.swapaxes(0, 1), optimize=True) / len(points)
    index = tuple(np.transpose(POWERS))
    return np.array(
        [moments.transpose(axes)[index] * np.power(signs, POWERS).prod(1) for axes, signs in _TURNS]
    )


def check_orientation(lungs: Mask) -> list[str]:
    """Decline a chest that is turned against its header. One that is mirrored may really be so."""
    mean, precision = _ordinary()
    away = shape_moments(lungs) - mean
    distances = np.sqrt(np.einsum("ti,ij,tj->t", away, precision, away))
    best = int(distances.argmin())
    if best == 0 or distances[best] > RECOGNISED:
        return []
    if distances[:2].min() > CLEARLY_NEARER * distances[best]:
        axes, signs = _TURNS[best]
        how = _FLIPS[signs[0], signs[1]] if axes == (0, 1, 2) else "with its axes exchanged"
        raise DeclinedError(
            f"the anatomy contradicts the header's orientation: by the header, the chest lies {how}"
        )
    if best == 1 and distances[0] > MIRRORED_NEARER * distances[1]:
        return [
            "The heart seems to lie on the right. Unless that is so, the header's orientation is "
            "mirrored, and left and right are exchanged throughout this report."
        ]
    return []


@cache
def _ordinary() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    shape = json.loads(ORDINARY_SHAPE.read_bytes())
    return np.array(shape["mean"]), np.linalg.inv(shape["covariance"])
