"""The features that a study yields, for each kind of diagnostic model."""
