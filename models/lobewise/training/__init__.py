"""Train and score the networks on a labelled folder."""
