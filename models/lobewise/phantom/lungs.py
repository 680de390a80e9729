"""What a seed decides: the trees that grow in each lobe, and the pneumonia."""

import numpy as np

from lobewise.phantom.body import Body
from lobewise.phantom.shapes import (
    LOW_MM,
    SHAPE,
    STEP_MM,
    Array,
    Field,
    Tubes,
    X,
    ellipsoid,
    smooth_noise,
)
from lobewise.report.anatomy import Lobe
from lobewise.volume.grid import Mask

# Where each lobe's bronchus ends, and the generations that its trees have.
_HILA = {
    Lobe.LEFT_UPPER: ((58, 6, -22), 10),
    Lobe.LEFT_LOWER: ((54, 30, -46), 10),
    Lobe.RIGHT_UPPER: ((-46, 12, -2), 10),
    Lobe.RIGHT_MIDDLE: ((-52, -4, -50), 9),
    Lobe.RIGHT_LOWER: ((-48, 24, -54), 10),
}
_TWIG_RADIUS_MM = 0.48
_BRONCHIAL_GENERATIONS = 5

# Centre, radii, turn and density of each patch: peripheral, posterior and basal, as in COVID-19.
_PATCHES = (
    ((-90, 72, -78), (52, 30, 48), 35, 1.0),
    ((96, 66, -92), (46, 25, 42), -42, 0.6),
    ((-112, 6, 2), (20, 32, 26), 0, 0.3),
    ((109, -22, -22), (20, 24, 22), 0, 0.2),
    ((-95, -62, -72), (18, 17, 17), 0, 0.1),
    ((58, 82, -14), (24, 17, 20), 0, 0.25),
)


def label_lobes(lungs: Array, oblique: Array, horizontal: Array, x_mm: Array) -> Mask:
    right = np.where(horizontal > 0, Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE)
    upper = np.where(x_mm > 3, Lobe.LEFT_UPPER, right)
    lower = np.where(x_mm > 3, Lobe.LEFT_LOWER, Lobe.RIGHT_LOWER)
    return (np.where(oblique > 0, lower, upper) * (lungs < 0)).astype(np.uint8)


def fissure_distance(oblique: Array, horizontal: Array, x_mm: Array) -> Array:
    """The horizontal fissure exists only on the right, in front of the oblique one."""
    across = np.where((x_mm < 3) & (oblique < 0), np.abs(horizontal), np.float32(60))
    return np.minimum(np.abs(oblique), across)


def grow_trees(body: Body, rng: np.random.Generator) -> tuple[Tubes, Tubes]:
    """The vessels and the bronchi. They keep clear of the pleura and the fissures."""
    fissures = (body.oblique_fissures.values, body.horizontal_fissure.values, X)
    lobes = label_lobes(body.lungs.values + 4, *fissures) * (fissure_distance(*fissures) > 4)
    vessels, bronchi = [], []
    for lobe, (hilum, generations) in _HILA.items():
        room = np.argwhere(lobes == lobe)[:, ::-1] * STEP_MM + LOW_MM
        artery, vein = (
            _grow(rng.choice(room, 2**generations) + rng.uniform(-1, 1, (2**generations, 3)), root)
            for root in (np.add(hilum, (0, -5, 5)), np.multiply(hilum, (0.8, 0.4, 1)) - (0, 0, 12))
        )
        vessels += [_bend(np.vstack(artery + vein), rng)]
        # Each bronchus runs beside its artery.
        beside = np.vstack(artery[: _BRONCHIAL_GENERATIONS + 1])
        for end in (beside[:, :4], beside[:, 4:]):
            end[:, :3] += np.outer(end[:, 3] / end[:, 3].max() + 0.15, (0, 5, -5))
            end[:, 3] *= 0.72
        bronchi.append(beside)
    return np.vstack(vessels), np.vstack(bronchi)


def _grow(targets: Array, root: Array) -> list[Tubes]:
    """A tree's generations, by volume halving (Tawhai 2000).

    Each branch heads for the middle of the points that it serves, then splits them in two.
    """
    groups, starts = targets[None], root[None].astype(float)
    generations: list[Tubes] = []
    while True:
        served = groups.shape[1]
        middles = groups.mean(axis=1)
        reach = 0.12 if not generations else 0.42 if served > 1 else 1.0
        ends = starts + reach * (middles - starts)
        radius = np.full((len(groups), 1), _TWIG_RADIUS_MM * served**0.33)
        generations.append(np.hstack([starts, radius * 1.08, ends, radius * 0.92]))
        if served == 1:
            return generations
        spread = groups - middles[:, None]
        # Split mostly across the heading, so that the branches fan out.
        heading = (middles - starts) / np.linalg.norm(middles - starts, axis=1, keepdims=True)
        spread -= 0.5 * (spread @ heading[:, :, None]) * heading[:, None]
        widest = np.linalg.eigh(spread.transpose(0, 2, 1) @ spread)[1][:, :, -1:]
        order = np.argsort(spread @ widest, axis=1)
        groups = np.take_along_axis(groups, order, axis=1).reshape(-1, served // 2, 3)
        starts = np.repeat(ends, 2, axis=0)


def _bend(tubes: Tubes, rng: np.random.Generator) -> Tubes:
    starts, ends = tubes[:, :4], tubes[:, 4:]
    middles = (starts + ends) / 2
    lengths = np.linalg.norm((ends - starts)[:, :3], axis=1, keepdims=True)
    middles[:, :3] += rng.normal(0, 0.05, (len(tubes), 3)) * lengths
    return np.vstack([np.hstack([starts, middles]), np.hstack([middles, ends])])


def spread_pneumonia(rng: np.random.Generator, burden: float) -> tuple[Field, Field]:
    """All of the opacities, and their consolidated cores."""
    opacity, core = np.full((2, *SHAPE), 60, np.float32)
    if burden <= 0:
        return Field(opacity), Field(core)
    for centre, radii, turn_deg, density in _PATCHES:
        size = np.multiply(radii, burden ** (1 / 3) * rng.uniform(0.92, 1.08, 3))
        patch = ellipsoid((centre + rng.uniform(-4, 4, 3)).tolist(), size.tolist(), turn_deg)
        opacity = np.minimum(opacity, patch)
        if density > 0.5:
            core = np.minimum(core, patch + float(size.min()) * (1.36 - density))
    lobules = 2.6 * smooth_noise(rng, SHAPE, 1.7) * min(burden, 1) ** (1 / 3)
    return Field(opacity + lobules), Field(core + lobules)
