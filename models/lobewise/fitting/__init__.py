"""Fit and validate the models of Huang, Schuster and Wu on a cohort. Start at `run.fit`."""
