"""Environment and PPO configs: the shared base, and one module for each skill."""
