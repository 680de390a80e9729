"""Fit the four shipped reference models. See models/lobewise/diagnosis/reference/README.md."""
