"""A site's way to its own models: outcomes, records, fits and releases."""
