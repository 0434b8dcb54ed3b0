"""Importing task files, and building their configs, envs and runners."""
