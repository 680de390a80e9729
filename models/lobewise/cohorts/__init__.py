"""Many scans at once: `lobewise batch`, and pyradiomics' table of images and masks."""
