"""The rules: a study's states, its patient, its series, its versions and its priors."""
