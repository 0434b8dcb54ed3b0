"""The contract, runtime manifest and ONNX metadata that a run trains with, and keeps."""

import json
import math
from collections.abc import Callable
from pathlib import Path

import torch
from mjlab.envs import ManagerBasedRlEnv, ManagerBasedRlEnvCfg
from mjlab.rl import MjlabOnPolicyRunner
from mjlab.rl.exporter_utils import list_to_csv_str

from orchestrator.state.atomic_io import copy_file, write_text
from orchestrator.state.contract import Contract
from orchestrator.state.paths import PolicyPaths
from orchestrator.state.record import Record
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.export.contract import describe_actions, describe_contract
from orchestrator.worker.export.onnx import Metadata, collect_metadata, read_metadata


class _MetadataFile(Record):
    values: dict[str, str]


class InterfaceRecorder:
    """Writes the files in `policy` before the attempt's first checkpoint. The contract is last."""

    def __init__(
        self, runner: MjlabOnPolicyRunner, env_cfg: ManagerBasedRlEnvCfg, policy: PolicyPaths
    ) -> None:
        self.inherited_metadata: dict[str, str] = {}
        self._runner = runner
        self._env_cfg = env_cfg
        self._policy = policy

    def inherit(self, source: PolicyPaths, add_note: Callable[[str], None]) -> None:
        """Copy the files of the run's earlier attempt, whatever the task's code says today."""
        if not (contract := Contract.read(source.contract)):
            return
        recorded = _MetadataFile.read(source.metadata)
        metadata = recorded.values if recorded else read_metadata(source.onnx)
        self.inherited_metadata = self._write_metadata(metadata)
        if source.runtime_manifest.is_file():
            copy_file(source.runtime_manifest, self._policy.runtime_manifest)
        copy_file(source.contract, self._policy.contract)
        if change := describe_contract_change(contract, self._runner.env.unwrapped):
            add_note(f"{change}; the run keeps its contract, and `queue retry --fresh` starts anew")

    def record_once(self, saved_directory: Path) -> None:
        """Describe today's task, unless that is done. `runner.save` wrote `saved_directory`."""
        if self._policy.contract.exists():
            return
        self._write_metadata(collect_metadata(self._runner, saved_directory))
        if deploy_manifest := getattr(self._env_cfg, "deploy_manifest", None):
            write_text(self._policy.runtime_manifest, json.dumps(deploy_manifest()))
        with torch.random.fork_rng():  # It calls observation terms, which may draw numbers.
            describe_contract(self._runner).write(self._policy.contract)

    def _write_metadata(self, metadata: Metadata) -> dict[str, str]:
        """Write and return the values as an ONNX stores them. `run_path` names one attempt."""
        values = {
            key: list_to_csv_str(value) if isinstance(value, list) else str(value)
            for key, value in metadata.items()
            if key != "run_path"
        }
        _MetadataFile(values=values).write(self._policy.metadata)
        return values


def describe_contract_change(contract: Contract, env: ManagerBasedRlEnv) -> str | None:
    """Describe a difference in control rate or action scale. Offsets may be randomised."""
    if not math.isclose(contract.control_hz, 1 / env.step_dt, rel_tol=1e-4):
        return f"the control rate changed from {contract.control_hz:g} to {1 / env.step_dt:g} Hz"
    for trained, current in zip(contract.actions, describe_actions(env), strict=False):
        for before, after in zip(trained.scale, current.scale, strict=False):
            if before != after:
                return f"the scale of the action '{trained.name}' changed from {before} to {after}"
    return None


def validate_contract(path: Path, env: ManagerBasedRlEnv) -> None:
    """Raise ConfigError if `env` would apply the policy's actions differently from a robot."""
    contract = Contract.read(path)
    if contract and (change := describe_contract_change(contract, env)):
        raise ConfigError(f"{change} since this run trained; revert it or `queue retry --stale`")
