import numpy as np
import pytest

from lobewise.errors import DeclinedError
from lobewise.radiomics.contourlet import low_bands, sub_bands, texture_features
from lobewise.radiomics.names import TEXTURE_NAMES
from tests.reference.cases import blob, tissue

SHAPE = (60, 71)


def energies(image):
    """By dual-tree orientation and wedge."""
    return np.reshape([(band**2).sum() for band in sub_bands(image)], (6, 8, 2)).sum(axis=2)


def grating(degrees, radians_per_pixel=2.2, size=128):
    """Stripes whose wave vector points that far from the x axis, under a smooth window."""
    y, x = np.indices((size, size))
    along = x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    return np.cos(radians_per_pixel * along) * np.outer(np.hanning(size), np.hanning(size))


def test_there_are_96_different_sub_bands_of_the_image_size():
    bands = np.array(list(sub_bands(np.random.default_rng(0).normal(size=SHAPE))))
    assert bands.shape == (96, *SHAPE)
    assert np.linalg.matrix_rank(bands.reshape(96, -1)) == 96


@pytest.mark.parametrize("shift", [(0, 1), (1, 0), (7, -3)])
def test_shifting_the_image_shifts_every_sub_band(shift):
    image = tissue(SHAPE, float)
    for band, moved in zip(sub_bands(image), sub_bands(np.roll(image, shift, (0, 1))), strict=True):
        np.testing.assert_allclose(moved, np.roll(band, shift, (0, 1)), atol=1e-9)


@pytest.mark.parametrize("shape", [(32, 32), (31, 48), (45, 27)])
def test_the_bands_hold_exactly_the_energy_of_the_image(shape):
    image = np.random.default_rng(0).normal(3, 1, shape)
    low = sum((abs(band) ** 2).sum() for band in low_bands(image))
    assert low + energies(image).sum() == pytest.approx((image**2).sum(), rel=1e-12)


def test_a_constant_stays_in_the_low_bands():
    assert energies(np.full(SHAPE, 100.0)).sum() < 1e-18


@pytest.mark.parametrize(("band", "degrees"), list(enumerate([15, 45, 75, 105, 135, 165])))
def test_each_orientation_answers_its_own_direction(band, degrees):
    by_orientation = energies(grating(degrees, 2.8)).sum(axis=1)
    assert by_orientation[band] > 0.6 * by_orientation.sum()


@pytest.mark.parametrize(
    ("wedge", "degrees"), list(enumerate([14, 36, 54, 76, 104, 126, 144, 166]))
)
def test_each_wedge_answers_its_own_direction(wedge, degrees):
    by_wedge = energies(grating(degrees)).sum(axis=0)
    assert by_wedge[wedge] > 0.5 * by_wedge.sum()


def test_features_ignore_position_window_and_surroundings():
    image, mask = tissue(SHAPE, float), blob(SHAPE)
    expected = texture_features(image, mask)
    assert tuple(expected) == TEXTURE_NAMES
    assert len(expected) == 14
    border = ((3, 8), (5, 0))
    assert texture_features(np.pad(image, border), np.pad(mask, border)) == expected
    assert texture_features(np.where(mask, image, np.nan), mask) == expected
    assert texture_features(image * 0.17 + 40, mask) == pytest.approx(expected)


def test_features_are_those_of_a_plain_cooccurrence_count():
    image = tissue((20, 20), float)
    lesion = np.pad(image - image.mean(), (0, 34))  # The size that the transform pads to.
    found = []
    for band in sub_bands(lesion):
        kept = band[:20, :20]
        q = np.minimum((kept - kept.min()) / np.ptp(kept) * 16, 15).astype(int)
        pairs = [(q[:, 1:], q[:, :-1]), (q[1:], q[:-1])]
        for a, b in [*pairs, (q[1:, 1:], q[:-1, :-1]), (q[1:, :-1], q[:-1, 1:])]:
            p = np.bincount(np.append(a * 16 + b, b * 16 + a)) / (2 * a.size)
            found.append([(p**2).sum(), p.max(), ((a - b) ** 2).mean(), (a + b + 2).mean()])
    features = texture_features(image, np.ones_like(image))
    names = ("energy", "maximum_probability", "contrast", "sum_mean")
    assert [features[f"contourlet_{n}"] for n in names] == pytest.approx(np.mean(found, axis=0))


def test_a_flat_lesion_has_no_texture():
    features = texture_features(np.full(SHAPE, 0.1), blob(SHAPE))
    assert features["contourlet_energy"] == 1
    assert features["contourlet_contrast"] == 0


@pytest.mark.parametrize(
    ("mask", "cause"),
    [(np.zeros(SHAPE), "empty"), (np.ones((3, 3)), "shape"), (np.eye(*SHAPE, 70), "too small")],
)
def test_a_mask_without_texture_is_refused(mask, cause):
    with pytest.raises(DeclinedError, match=cause):
        texture_features(tissue(SHAPE), mask)
