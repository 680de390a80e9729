"""Diagnostic models: their files, applying them, and (in `fitting`) fitting and validating them."""
