"""Settings, the store, the DICOM listener and delivery."""
