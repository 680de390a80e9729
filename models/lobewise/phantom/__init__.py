"""A synthetic chest CT with known lobes and lesions, for tests and the demo."""
