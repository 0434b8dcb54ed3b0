"""Exports a policy to ONNX, and verifies that onnxruntime's outputs match PyTorch's."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import torch
from mjlab.managers import CommandManager, NullCommandManager
from mjlab.rl import MjlabOnPolicyRunner
from mjlab.rl.exporter_utils import attach_metadata_to_onnx, get_base_metadata
from onnxruntime import InferenceSession, SessionOptions
from rsl_rl.models import MLPModel
from tensordict import TensorDict

from orchestrator.state.atomic_io import fsync_path
from orchestrator.worker.errors import ExportMismatch

COMPARED_ENVS = 16
COMPARED_STEPS = 4
COMPARED_FRAMES = 32
TOLERANCE = 1e-4
"""Relative to the largest action, or absolute if that is below 1."""

Metadata = Mapping[str, list | str | float]
Observations = Mapping[str, torch.Tensor] | TensorDict


def export_and_verify(
    runner: MjlabOnPolicyRunner,
    path: Path,
    run_name: str | None,
    trained_metadata: dict[str, str] | None = None,
) -> float:
    """Write the ONNX and return its largest action error. Moves the runner's policy to the CPU."""
    metadata = {**collect_metadata(runner, path.parent), **(trained_metadata or {})}
    for unverified in path.parent.glob("*.onnx"):
        unverified.unlink()
    if metadata and run_name:
        metadata["run_path"] = run_name
    # `runner.save` also exports, but it swallows errors, so its file may predate the checkpoint.
    runner.export_policy_to_onnx(str(path.parent), path.name)
    add_missing_metadata(path, metadata)
    if trained_metadata:
        _replace_metadata(path, trained_metadata)
    onnx.checker.check_model(path)
    fsync_path(path)
    rows = _sample_observations(runner)
    session = open_session(path)
    policy = runner.get_inference_policy("cpu")
    max_error = max(_verify_actions(policy, session, row) for row in rows)
    if any(spec.name == "time_step" for spec in session.get_inputs()):
        commands = runner.env.unwrapped.command_manager
        verify_motion_outputs(commands, session, rows[0], policy.obs_groups)
    return max_error


def add_missing_metadata(path: Path, metadata: Metadata) -> None:
    """Attach the keys that the file lacks: `onnx.checker` rejects a repeated key."""
    present = {entry.key for entry in onnx.load(path).metadata_props}
    missing = {key: value for key, value in metadata.items() if key not in present}
    attach_metadata_to_onnx(str(path), missing)


def open_session(path: Path) -> InferenceSession:
    """Open the ONNX on one CPU thread, which is enough for a batch size of 1."""
    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(path, options, providers=["CPUExecutionProvider"])


def build_observation_inputs(
    session: InferenceSession, observations: Observations, flat_groups: Sequence[str]
) -> dict[str, np.ndarray]:
    """Return the session's inputs that come from `observations`, with one row per env.

    `obs` concatenates `flat_groups`, and an image input has its group's name. The caller supplies
    the remaining inputs: recurrent state and `time_step`.
    """
    empty = torch.zeros(len(next(iter(observations.values()))), 0)
    available = dict(observations.items())
    available["obs"] = torch.cat([empty, *(observations[group] for group in flat_groups)], dim=-1)
    names = [spec.name for spec in session.get_inputs() if spec.name in available]
    return {name: np.asarray(available[name], np.float32) for name in names}


def verify_motion_outputs(
    commands: CommandManager | NullCommandManager,
    session: InferenceSession,
    row: Observations,
    flat_groups: Sequence[str],
) -> None:
    """Check a tracking policy's reference outputs, which hold the last frame after the motion."""
    motion = commands.get_term("motion").motion  # type: ignore[union-attr]
    inputs = _build_initial_inputs(session, row, flat_groups)
    last_frame = motion.time_step_total - 1
    names = [spec.name for spec in session.get_outputs() if hasattr(motion, spec.name)]
    for step in np.linspace(0, last_frame + 1, COMPARED_FRAMES).round():
        inputs["time_step"][:] = step
        for name, actual in zip(names, session.run(names, inputs), strict=False):
            expected = getattr(motion, name)[None, min(int(step), last_frame)].cpu().numpy()
            if actual.shape != expected.shape or not np.allclose(actual, expected, atol=TOLERANCE):
                raise ExportMismatch(f"the ONNX's {name} is not the motion's at frame {step:.0f}")


def read_metadata(path: Path) -> dict[str, str]:
    """Return the metadata of an ONNX file, or none if it cannot be loaded."""
    with suppress(Exception):
        return {entry.key: entry.value for entry in onnx.load(path).metadata_props}
    return {}


def collect_metadata(runner: MjlabOnPolicyRunner, directory: Path) -> Metadata:
    """Return the metadata of the ONNX that `runner.save` wrote in `directory`, or else mjlab's."""
    metadata = next(filter(None, map(read_metadata, directory.glob("*.onnx"))), None)
    with suppress(KeyError, AssertionError):  # mjlab's needs a `robot` with a `joint_pos` action.
        return metadata or get_base_metadata(runner.env.unwrapped, "local")
    return {}


def _replace_metadata(path: Path, metadata: dict[str, str]) -> None:
    """A runner's own export may attach today's values for keys that the run has recorded."""
    model = onnx.load(path)
    for entry in model.metadata_props:
        entry.value = metadata.get(entry.key, entry.value)
    onnx.save(model, path)


def _sample_observations(runner: MjlabOnPolicyRunner) -> list[TensorDict]:
    policy = runner.get_inference_policy(runner.device)
    rows: list[TensorDict] = []
    with torch.inference_mode():
        observations = runner.env.get_observations()
        for _ in range(COMPARED_STEPS):
            rows += observations[:COMPARED_ENVS].clone().cpu().split(1)
            observations = runner.env.step(policy(observations).nan_to_num(0, 0, 0))[0]
    rows = [row for row in rows if all(leaf.isfinite().all() for leaf in row.values(True, True))]
    if not rows:
        raise ExportMismatch("the env returned no finite observation to verify the ONNX with")
    return rows


def _verify_actions(policy: MLPModel, session: InferenceSession, row: TensorDict) -> float:
    with torch.inference_mode():
        policy.reset()
        expected = policy(row).numpy()
    outputs = session.run(None, _build_initial_inputs(session, row, policy.obs_groups))
    if outputs[0].shape != expected.shape or not all(np.isfinite(out).all() for out in outputs):
        raise ExportMismatch(f"the ONNX's outputs are not finite, or not of shape {expected.shape}")
    error = float(np.abs(outputs[0] - expected).max())
    if not error <= TOLERANCE * max(1.0, float(np.abs(expected).max())):
        raise ExportMismatch(f"the ONNX's actions differ from PyTorch's by {error:.2g}")
    return error


def _build_initial_inputs(
    session: InferenceSession, row: Observations, flat_groups: Sequence[str]
) -> dict[str, np.ndarray]:
    """Recurrent state and `time_step` are zero."""
    inputs = build_observation_inputs(session, row, flat_groups)
    missing = [spec for spec in session.get_inputs() if spec.name not in inputs]
    return inputs | {spec.name: np.zeros(spec.shape, np.float32) for spec in missing}
