"""One training attempt: the trainer, its rsl_rl adapter and its callbacks."""
