"""Manifest loading: parse the YAML, validate it, and resolve the skills of one profile."""
