"""The role that keeps time: completion, the sweeper, delivery and retention."""
