"""Wu's texture: co-occurrence features of a nonsubsampled dual-tree complex contourlet transform.

The paper gives the structure and not the filters. Here every stage is the same two-channel,
power-complementary filter pair, steered by a different frequency mapping and applied by FFT. So
the transform is exactly shift invariant, and keeps the image's energy.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import fft

from lobewise.errors import DeclinedError
from lobewise.radiomics.glcm import glcm_features
from lobewise.radiomics.names import TEXTURE_DEFINITIONS
from lobewise.radiomics.region import Array, Region, find_neighbours, select_label

GRAY_LEVELS = 16
MARGIN = 16  # Pixels around the lesion, so that the FFT's wrap-around does not reach it.


def texture_features(image: Array, mask: Array) -> dict[str, float]:
    """The 14 features of one slice, averaged over four directions and the 96 sub-bands.

    Only the mask's pixels are read, and the intensities' offset and gain do not matter.
    """
    if image.ndim != 2 or mask.shape != image.shape:
        raise DeclinedError("the texture needs one slice and a mask of the same shape")
    region = Region(select_label(mask, None)[None])
    previous = find_neighbours(region, axes=(1, 2)).previous
    if previous.min() == region.size:
        raise DeclinedError("the mask is too small: no two of its pixels touch")
    values = region.values(image[None]).astype(float)
    if not np.isfinite(values).all():
        raise DeclinedError("the image holds NaN or infinite values in the mask")
    values -= values.min()  # Exactly 0 for a flat lesion, which the mean alone may not give.

    shape = [fft.next_fast_len(int(size) + 2 * MARGIN) for size in region.extent_zyx[1:]]
    pixels = np.ravel_multi_index((region.zyx - region.corner_zyx[:, None])[1:], shape)
    lesion = np.zeros(shape)
    lesion.ravel()[pixels] = values - values.mean()
    gray = np.arange(GRAY_LEVELS + 1.0)
    records = np.concatenate(
        [
            glcm_features(_quantise(band.take(pixels)), gray, previous, with_mcc=False)
            for band in sub_bands(lesion)
        ]
    )
    return {name: float(records[field].mean()) for name, field in TEXTURE_DEFINITIONS.items()}


def _quantise(coefficients: Array) -> Array:
    """Equal steps from the least to the greatest, as ranks followed by the 0 for outside."""
    low, span = coefficients.min(), np.ptp(coefficients)
    steps = (coefficients - low) * (GRAY_LEVELS / span if span else 0)
    return np.append(np.minimum(steps, GRAY_LEVELS - 1) + 1, 0).astype(np.uint16)


def sub_bands(image: Array) -> Iterator[Array]:
    """96 images: 6 dual-tree orientations, by 8 wedges, by the real and the imaginary tree."""
    wy, wx = _frequencies(image.shape)
    spectrum, wedges = fft.fft2(image), _directional_bank(wy, wx)
    for response in _dual_tree(wy, wx)[1]:
        oriented = spectrum * response
        for wedge in wedges:
            band = fft.ifft2(oriented * wedge, overwrite_x=True)
            yield band.real
            yield band.imag


def low_bands(image: Array) -> list[Array]:
    """The two complex low-frequency bands. They hold the energy that the sub-bands do not."""
    spectrum = fft.fft2(image)
    return [fft.ifft2(spectrum * low) for low in _dual_tree(*_frequencies(image.shape))[0]]


def _frequencies(shape: tuple[int, ...]) -> tuple[Array, Array]:
    return 2 * np.pi * fft.fftfreq(shape[0])[:, None], 2 * np.pi * fft.fftfreq(shape[1])[None]


def _split(mapping: Array) -> tuple[Array, Array]:
    """Two responses whose squares add to 1, passing where `mapping`, in [-1, 1], is + and -."""
    angle = np.pi / 4 * (1 - mapping * (3 - mapping * mapping) / 2)  # Maximally flat at ±1.
    return np.cos(angle), np.sin(angle)


def _dual_tree(wy: Array, wx: Array) -> tuple[list[Array], list[Array]]:
    """The responses of the two low and the six oriented bands of one undecimated level.

    The two trees together pass one sign of frequency along each axis, and so one quadrant. For a
    real image the opposite quadrant is redundant, and the factor sqrt(2) stands in for it.
    """
    (low_y, high_y), (low_x, high_x) = _split(np.cos(wy)), _split(np.cos(wx))
    up = np.sqrt(2) * _split(np.sin(wy))[0]
    right, left = (up * side for side in _split(np.sin(wx)))
    details = [low_y * high_x, high_y * high_x, high_y * low_x]
    return (
        [low_y * low_x * right, low_y * low_x * left],
        [band * right for band in details] + [band * left for band in details[::-1]],
    )


def _directional_bank(wy: Array, wx: Array) -> list[Array]:
    """Eight wedges in order of direction, from the three stages of da Cunha et al. 2006.

    Fan filters cut at the diagonals, quadrant filters at the axes, and parallelogram filters
    halfway between.
    """
    near_x, near_y = _split((np.cos(wy) - np.cos(wx)) / 2)
    rising, falling = _split(np.sin(wy) * np.sin(wx))
    wedges = []
    for (sign, quadrant), second in product(((1, rising), (-1, falling)), (False, True)):
        if second == (sign > 0):
            fan, cut = near_y, np.sin(wy) * np.sin(2 * wx - sign * wy)
        else:
            fan, cut = near_x, np.sin(wx) * np.sin(sign * wx - 2 * wy)
        wedges += [fan * quadrant * half for half in _split(cut)]
    return wedges
