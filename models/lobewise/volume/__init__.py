"""DICOM or NIfTI to a checked volume in HU, and resampling."""
