"""Load, validate and convert the reference motion of a tracking task."""

from pathlib import Path
from typing import Any, cast

import numpy as np
from mjlab.envs import ManagerBasedRlEnvCfg
from mjlab.tasks.tracking.mdp import MotionCommandCfg

from orchestrator.manifest.resolver import resolve_workspace_path
from orchestrator.manifest.schema import Motion
from orchestrator.manifest.skill import compute_digest
from orchestrator.state.atomic_io import compute_sha256, replace_atomically
from orchestrator.state.paths import Workspace
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.motion.kinematics import Skeleton
from orchestrator.worker.motion.loader import load_clip, validate_file
from orchestrator.worker.motion.validation import validate_clip


def configure_motion(env_cfg: ManagerBasedRlEnvCfg, motion: Motion, workspace: Workspace) -> None:
    """Set the task's `motion_file` to a validated, cached copy of `motion` at the control rate."""
    command = cast(MotionCommandCfg, env_cfg.commands.get("motion"))
    if not hasattr(command, "motion_file"):
        raise ConfigError("the task tracks no motion: it has no command named 'motion'")
    source = resolve_workspace_path(workspace.root, motion.file)
    skeleton = Skeleton(env_cfg.scene.entities[command.entity_name])
    rate = 1 / (env_cfg.sim.mujoco.timestep * env_cfg.decimation)
    try:
        validate_file(source)
        inputs = (compute_sha256(source), motion.fps, motion.allow, rate, skeleton.fingerprint)
        if not (cached := workspace.get_motion_path(compute_digest(*inputs))).exists():
            _convert_file(source, motion, skeleton, rate, cached)
    except ConfigError as error:
        raise ConfigError(f"{motion.file}: {error}") from None
    command.motion_file = str(cached)


def _convert_file(source: Path, motion: Motion, skeleton: Skeleton, rate: float, npz: Path) -> None:
    clip = load_clip(source, motion.fps, rate, skeleton)
    validate_clip(clip, skeleton, motion.allow)
    arrays: dict[str, Any] = clip.arrays
    if not arrays or not np.isclose(clip.fps, rate):
        arrays = skeleton.compute_tracking_arrays(clip.resample_qpos(rate), rate)
    npz.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(npz) as temporary, temporary.open("wb") as file:
        np.savez(file, fps=np.array([rate]), **arrays)
