"""Selects skills, runs and monitors their attempts, and records the results, on one event loop."""
