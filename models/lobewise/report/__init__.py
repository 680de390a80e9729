"""The report as data: anatomy, signs, scores and measurements."""
