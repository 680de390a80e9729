"""The features of the small window around each voxel, for feature maps.

A window is too small to repay a matrix. These kernels count whole numbers in tables that they
reuse, take logarithms from a table, and skip what no wanted feature needs. Each fills one record
for each centre, with the values that the region's own formulas give for that window.
"""
