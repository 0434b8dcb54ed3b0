"""Success tests, computed from recorded motion and independent of the rewards."""
