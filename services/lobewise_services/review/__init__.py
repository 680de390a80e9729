"""What a reader sees and changes, and the cohort that their work adds up to."""
