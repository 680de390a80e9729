"""One level of the stationary wavelet transform."""

import numpy as np
import pywt

from lobewise.jit import kernel
from lobewise.radiomics.filters.blocks import LANES, gather, readable
from lobewise.radiomics.names import wavelet_images
from lobewise.radiomics.region import Array, Region


def wavelet_bands(
    image: Array, region: Region, wavelet: str, axes: tuple[int, ...]
) -> dict[str, Array]:
    dtype = np.float32 if image.dtype == np.float32 else np.float64
    pair = _filter_pair(wavelet, dtype)
    banks = [np.array(pair if axis in axes else [[1]], dtype) for axis in range(3)]
    zs, ys, xs = (_periodic(image.shape[axis], banks[axis].shape[1]) for axis in range(3))
    bands = np.empty((2 ** len(axes), region.size), dtype)
    _transform(readable(image), zs, ys, xs, region.zyx, *banks, bands)
    return dict(zip(wavelet_images(len(axes)), [*bands[1:], bands[0]], strict=True))


def _filter_pair(wavelet: str, dtype: type) -> Array:
    """From impulse responses: PyWavelets' float32 taps are not its float64 ones rounded."""
    taps = pywt.Wavelet(wavelet).dec_len
    impulse: Array = np.zeros(2 * taps, dtype)
    impulse[taps // 2] = 1
    return np.array(pywt.swt(impulse, wavelet, level=1)[0])[:, :taps]


def _periodic(size: int, taps: int) -> Array:
    """The image repeats, after an odd size is made even with a copy of the first voxel."""
    return (np.arange(size + taps - 1) + taps // 2 - (taps - 1)) % (size + size % 2) % size


@kernel
def _transform(
    image: Array,
    zs: Array,
    ys: Array,
    xs: Array,
    zyx: Array,
    bank_z: Array,
    bank_y: Array,
    bank_x: Array,
    bands: Array,
) -> None:
    """Filter each voxel's cube along x, y and z. Bands share the passes that they agree in."""
    (nz, depth), (ny, height), (nx, width) = bank_z.shape, bank_y.shape, bank_x.shape
    cubes = np.zeros((depth, height, width, LANES), bands.dtype)
    after_x = np.empty((nx * depth, height, LANES), bands.dtype)
    after_y = np.empty((ny * nx, depth, LANES), bands.dtype)
    after_z = np.empty((nz, ny, nx, LANES), bands.dtype)
    for first in range(0, zyx.shape[1], LANES):
        gather(image, zs, ys, xs, zyx, first, cubes)
        z, y, x = zyx[0, first:][:LANES], zyx[1, first:][:LANES], zyx[2, first:][:LANES]
        rows = cubes.reshape(-1, width, LANES)
        _convolve(rows, bank_x, x, image.shape[2], after_x.reshape(nx, -1, LANES))
        _convolve(after_x, bank_y, y, image.shape[1], after_y.reshape(ny, -1, LANES))
        _convolve(after_y, bank_z, z, image.shape[0], after_z.reshape(nz, -1, LANES))
        for band in range(len(bands)):
            result = after_z[band % nz, band // nz % ny, band // (nz * ny)]
            out = bands[band, first:]
            for lane in range(min(LANES, len(out))):
                out[lane] = result[lane]


@kernel
def _convolve(windows: Array, bank: Array, positions: Array, size: int, out: Array) -> None:
    """out[band, window] = the sum over j of bank[band, j] * windows[window, last - j]."""
    last = bank.shape[1] - 1
    for band in range(len(bank)):
        for window in range(len(windows)):
            for lane in range(LANES):
                out[band, window, lane] = 0
            for j in range(last + 1):
                weight, tap = bank[band, j], np.uint32(last - j)
                for lane in range(LANES):
                    out[band, window, lane] += weight * windows[window, tap, lane]
    # PyWavelets adds the taps that wrap past the far edge in the opposite order.
    for lane in range(len(positions)):
        wrapped = positions[lane] + (last + 1) // 2 - (size + size % 2)
        for band in range(len(bank) if wrapped > 1 else 0):
            for window in range(len(windows)):
                out[band, window, lane] = 0
                for n in range(last + 1):
                    j = wrapped - n if n <= wrapped else n
                    out[band, window, lane] += bank[band, j] * windows[window, last - j, lane]
