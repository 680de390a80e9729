"""Receiving instances: the C-STORE listener, and the path to disk that STOW-RS shares with it."""
