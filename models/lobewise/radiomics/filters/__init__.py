"""The filtered images, each computed only as far as the mask's voxels need it.

Zero is a bin edge, and in flat tissue a high-pass filter gives rounding noise around zero. So
these filters keep the precision and the order of operations of the libraries that pyradiomics
calls (PyWavelets, ITK and SciPy): a mathematically equal result would give other features.

Unsigned indices in the inner loops spare numba's test for negative ones, so that they vectorise.
"""
