"""Fetching studies from an archive: a new study's prior, and back-fills."""
