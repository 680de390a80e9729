"""Sending results to the configured destinations."""
