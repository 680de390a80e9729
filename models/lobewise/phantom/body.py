"""The phantom's gross anatomy. Dimensions are an average adult's, set by eye."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from lobewise.phantom.shapes import (
    SHAPE,
    Array,
    Field,
    Tubes,
    X,
    Y,
    Z,
    as_distance,
    blend,
    carve,
    ellipsoid,
    profile,
    solid,
    tube,
)

RIGHT, LEFT = -1, 1

# Half of the rib cage by height: its centre, and how far it reaches each way from there.
_CAGE_Z = (-205, -150, -100, -50, 0, 40, 68, 86, 96, 100)
_CAGE = {
    "x": (52, 54, 54, 52, 50, 48, 45, 42, 40, 40),
    "y": (14, 16, 18, 20, 22, 22, 22, 22, 21, 21),
    "out": (82, 84, 82, 78, 71, 59, 44, 28, 14, 1),
    "in": (62, 62, 62, 62, 60, 50, 34, 22, 12, 1),
    "front": (108, 114, 116, 112, 101, 81, 54, 32, 15, 1),
    "back": (66, 74, 76, 74, 69, 60, 46, 30, 15, 1),
}
_SQUARENESS = 2.25


@dataclass(frozen=True)
class Body:
    skin: Field
    soft_tissue_hu: Field
    bones: Field
    ribs: Tubes
    lungs: Field
    gut_gas: Field
    oblique_fissures: Field  # positive in the lower lobes
    horizontal_fissure: Field  # positive above it
    airways: Tubes


@cache
def make_body() -> Body:
    cage = _cage()
    heart = blend([ellipsoid((29, -40, -94), (68, 48, 52), -35), _atria()], 16)
    great_vessels = solid(_great_vessels())
    airways = _central_airways()
    diaphragm = _diaphragm()
    spine = _spine_offset()
    mediastinum = blend(
        [heart - 3, great_vessels - 2, solid(airways) - 5, _septum(), np.hypot(X, spine) - 21], 14
    )
    lungs = carve(carve(cage, mediastinum, 9), diaphragm, 5)
    skin = _skin()
    stomach = ellipsoid((62, -22, -168), (40, 34, 36), -25)
    return Body(
        skin=Field(skin),
        soft_tissue_hu=Field(
            _soft_tissue(skin, cage, diaphragm, stomach, np.minimum(heart, great_vessels))
        ),
        bones=Field(_bones(cage)),
        ribs=_ribs(),
        lungs=Field(lungs),
        gut_gas=Field(_gut_gas(stomach)),
        oblique_fissures=Field(_oblique_fissures()),
        horizontal_fissure=Field(
            as_distance(Z + 36 + 0.0016 * (X + 70) ** 2 + 0.0013 * (Y - 5) ** 2)
        ),
        airways=airways,
    )


def _cage_at(z: Array) -> dict[str, Array]:
    return {name: profile(z, _CAGE_Z, values) for name, values in _CAGE.items()}


def _cage() -> Array:
    size = _cage_at(Z)
    x, y = np.abs(X) - size["x"], Y - size["y"]
    # The lungs meet behind the sternum, but stay apart beside the spine.
    inward = size["in"] * profile(Y, (-80, 0, 40), (1.7, 1.0, 0.7))
    across = np.abs(x) / np.where(x > 0, size["out"], inward)
    deep = np.abs(y) / np.where(y > 0, size["back"], size["front"])
    radius = (across**_SQUARENESS + deep**_SQUARENESS) ** (1 / _SQUARENESS)
    mean = (size["out"] + size["back"]) / 2
    return np.maximum(as_distance((radius - 1) * mean), Z - 98)


def _spine_offset() -> Array:
    """How far behind the centres of the vertebral bodies each point is."""
    return Y - profile(Z, (-205, -100, -20, 60, 130), (42, 54, 57, 42, 16))


def _septum() -> Array:
    """The fat between the lungs: thin in front and behind the heart, wide at the neck."""
    width = profile(Y, (-95, -70, -40, 0, 30, 60, 100), (3, 2, 13, 15, 8, 13, 24))
    fat_pad = profile(Z, (-135, -70), (44, 0)) * profile(Y, (-50, 10), (1, 0))
    return np.abs(X - 3 - 0.6 * fat_pad) - width - fat_pad - profile(Z, (20, 100), (0, 5))


def _atria() -> Array:
    return blend(
        [ellipsoid((-20, -24, -80), (28, 32, 40)), ellipsoid((4, 4, -52), (34, 22, 24))], 9
    )


def _great_vessels() -> Tubes:
    ascending = [(4, -28, -55, 16), (-8, -36, -14, 17), (-2, -30, 24, 15)]
    arch = [(16, -6, 40, 13), (27, 24, 34, 13), (29, 44, 4, 12.5)]
    vessels = [
        tube(*ascending, *arch, (25, 46, -70, 12), (14, 26, -150, 11.5), (8, 12, -210, 11)),
        tube((-26, -18, -60, 11), (-29, -18, 0, 9), (-25, -18, 45, 8), (-28, -16, 110, 6)),  # cava
        tube((22, -52, -52, 14), (24, -32, -16, 14), (30, -2, -4, 11), (52, 20, -12, 8)),
        tube((20, -20, -16, 11), (-14, -10, -22, 10), (-48, -2, -26, 8)),  # right pulmonary artery
        tube((-50, 16, -62, 5), (0, 8, -54, 9), (54, 22, -58, 5)),  # lower pulmonary veins
        tube((2, -22, 36, 6), (-10, -18, 75, 5.5), (-18, -14, 130, 4)),
        tube((18, -2, 44, 5), (22, 0, 80, 4.5), (19, -12, 130, 4)),
        tube((6, 16, 130, 6), (6, 28, 0, 6), (4, 28, -90, 6), (22, 0, -150, 7)),  # oesophagus
    ]
    return np.vstack(vessels)


def _central_airways() -> Tubes:
    """The trachea, and the bronchi as far as the lobes."""
    return np.vstack(
        [
            tube((0, -16, 135, 8), (-1, -2, 65, 8.5), (-3, 10, 4, 8.5)),
            tube((-3, 10, 4, 7.5), (-24, 14, -12, 6.5), (-38, 16, -38, 5), (-48, 24, -54, 4)),
            tube((-24, 14, -10, 5), (-46, 12, -2, 4)),
            tube((-38, 16, -38, 4), (-52, -4, -50, 3)),
            tube((-3, 10, 4, 7), (22, 16, -16, 6), (44, 18, -28, 5.5), (54, 30, -46, 4)),
            tube((44, 18, -28, 4.5), (58, 6, -22, 4)),
        ]
    )


def _diaphragm() -> Array:
    def dome(x_mm: float, top_mm: float) -> Array:
        away = ((X - x_mm) / 80) ** 2 + ((Y + 18) / np.where(Y > -18, 106, 110)) ** 2
        return Z - top_mm + 34 * away + 26 * away**2

    return as_distance(blend([dome(-56, -104), dome(58, -121)], 14))


def _oblique_fissures() -> Array:
    """From high at the back to the front of the diaphragm; steeper on the left, and twisted."""
    left = X > 3
    course = np.where(
        left,
        profile(Z, (-205, -125, -40, 10, 45, 126), (-96, -38, 14, 48, 82, 190)),
        profile(Z, (-205, -115, -45, -5, 25, 126), (-125, -54, 6, 46, 84, 220)),
    )
    lateral = np.abs(X) - 75
    return as_distance(Y - course - 0.0028 * lateral * (Z + 55) - 0.0016 * lateral**2)


def _skin() -> Array:
    heights = (-205, -120, -30, 40, 90, 130)
    half_width = profile(Z, heights, (160, 163, 166, 174, 181, 174))
    front = profile(Z, heights, (-122, -125, -122, -100, -68, -46))
    back = profile(Z, heights, (114, 122, 128, 124, 110, 90))
    front = front + 5 * np.exp(-((X / 26) ** 2))
    deep = (2 * Y - front - back) / (back - front)
    power = np.where(deep > 0, 3.0, 2.5).astype(np.float32)
    return as_distance((np.abs(X / half_width) ** power + np.abs(deep) ** power) ** (1 / 2.7) - 1)


def _soft_tissue(skin: Array, cage: Array, diaphragm: Array, stomach: Array, blood: Array) -> Array:
    """Fat, with muscles and organs painted over it."""
    below = np.maximum(diaphragm + 2, cage + 2)
    wall = np.maximum(np.maximum(skin + 11, -cage), 30 - np.hypot(X, Y + 5))
    fat_plane = 1.5 - np.abs(cage - 19)
    parts = [
        (48, np.maximum(wall, fat_plane)),
        (50, np.maximum(ellipsoid((0, 96, -40), (62, 30, 400)), skin + 10)),
        (44, np.abs(np.maximum(diaphragm, cage) + 1) - 2),
        (60, np.maximum(ellipsoid((-58, -8, -160), (104, 100, 84)), below)),  # liver
        (48, np.maximum(ellipsoid((96, 46, -176), (30, 50, 50), 35), below)),  # spleen
        (26, stomach - 4),
        (42, blood),
        (15, np.hypot(X, _spine_offset() - 24) - 8),  # spinal canal
        (20, -skin - 2),
    ]
    hu = np.full(SHAPE, -100, np.float32)
    for value, shape in parts:
        hu += (value - hu) * np.clip(0.5 - shape / 3, 0, 1)
    return hu


def _gut_gas(stomach: Array) -> Array:
    """A fluid level in the stomach, and a loop of colon."""
    colon = tube((108, -14, -205, 11), (104, -34, -182, 10), (76, -66, -198, 11))
    return np.minimum(np.maximum(stomach, Y + 28), solid(colon))


def _bones(cage: Array) -> Array:
    behind = _spine_offset()
    level = np.abs((Z + 200) % 25 - 12.5)  # from the middle of the nearest vertebra
    radius = profile(Z, (-205, 130), (19, 12)) + 0.02 * level**2
    bodies = np.maximum(np.hypot(X / 1.1, behind) - radius, level - 10)
    arches = np.maximum(np.abs(np.hypot(X, behind - 24) - 11.5) - 3.2, level - 9)
    spinous = np.maximum(np.abs(X) - 3, np.abs(behind - 46) - 13)
    spinous = np.maximum(spinous, np.abs((Z + 0.8 * behind) % 25 - 12.5) - 7)
    wings = np.maximum(np.abs(behind - 27 - 0.45 * np.abs(X)) - 4, np.abs(X) - 31)
    wings = np.maximum(np.maximum(wings, 9 - np.abs(X)), level - 6)
    size = _cage_at(Z)
    sternum = np.hypot(X / 2.8, Y - size["y"] + size["front"] + profile(Z, (0, 65), (6, 8))) - 5.5
    sternum = np.maximum(sternum, np.abs(Z + 22) - 84)
    scapulae = np.maximum(
        np.abs(cage - 21) - 2.6,
        np.minimum(*(ellipsoid((side * 100, 76, 38), (44, 44, 66)) for side in (RIGHT, LEFT))),
    )
    limbs = [
        tube((s * 20, -42, 70, 9), (s * 70, -30, 90, 6.5), (s * 135, 12, 116, 7))
        for s in (RIGHT, LEFT)
    ] + [tube((s * 140, 24, 96, 19), (s * 146, 14, 140, 13)) for s in (RIGHT, LEFT)]
    return blend([bodies, arches, spinous, wings, sternum, scapulae, solid(np.vstack(limbs))], 1.5)


def _ribs() -> Tubes:
    """Each rib leaves its vertebra, hugs the cage and slopes down to the front."""
    ribs = []
    for number, start_mm in enumerate(np.arange(87.5, -190, -25)):
        last = 2.9 if number < 7 else 2.9 - 0.25 * (number - 6)
        angle = np.linspace(-0.65, last, 18)  # from straight back, round the side
        z = start_mm - (16 + 1.2 * min(number, 6)) * np.maximum(angle, 0)
        size = _cage_at(z - 4)
        sin, cos = np.sin(angle), np.cos(angle)
        scale = (np.abs(sin) ** _SQUARENESS + np.abs(cos) ** _SQUARENESS) ** (-1 / _SQUARENESS)
        x = size["x"] + scale * sin * (np.where(sin > 0, size["out"], 0.7 * size["in"]) + 7)
        y = size["y"] + scale * cos * (np.where(cos > 0, size["back"], size["front"]) + 7)
        for side in (RIGHT, LEFT):
            for rise_mm in (-2.0, 2.0):  # Two tubes make a rib taller than it is thick.
                points = np.column_stack([side * x, y, z + rise_mm, np.full_like(z, 4.4)])
                ribs.append(np.hstack([points[:-1], points[1:]]))
    return np.vstack(ribs)
