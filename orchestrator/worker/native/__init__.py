"""Runs unmodified mjlab tasks on native, multi-threaded MuJoCo when there is no GPU."""

from orchestrator.worker.native.env import make_env
from orchestrator.worker.native.errors import UnsupportedTaskError
from orchestrator.worker.native.fast_ppo import enable_fast_ppo

__all__ = ["UnsupportedTaskError", "enable_fast_ppo", "make_env"]
