"""PPO's settings and runner, the same for every skill."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mjlab.rl import RslRlModelCfg, RslRlOnPolicyRunnerCfg, RslRlPpoAlgorithmCfg, RslRlVecEnvWrapper
from mjlab.rl.exporter_utils import attach_metadata_to_onnx
from mjlab.tasks.velocity.rl import VelocityOnPolicyRunner

from ..mdp.curriculum import STEPS_PER_ITERATION, get_env_cfg
from ..mdp.symmetry import MirrorAugmentation
from ..robot.runtime import ONNX_METADATA


@dataclass
class DuckRunnerCfg(RslRlOnPolicyRunnerCfg):
    mirror: bool = False
    """Also learn from the left-right mirror image of every sample."""
    mirror_loss: float = 0.0
    """With `mirror`, the weight of a loss on actions that differ from their mirror image's."""
    anneal_to: float = 1.0
    """The factor to which a fixed learning rate decays between the last stage and the end."""


def make_agent_cfg(experiment_name: str, iterations: int, entropy_coef: float) -> DuckRunnerCfg:
    """Return the PPO config of one task."""
    layers = (512, 256, 128)
    gaussian = {"class_name": "GaussianDistribution", "init_std": 1.0, "std_type": "scalar"}
    return DuckRunnerCfg(
        experiment_name=experiment_name,
        max_iterations=iterations,
        num_steps_per_env=STEPS_PER_ITERATION,
        save_interval=250,
        actor=RslRlModelCfg(hidden_dims=layers, obs_normalization=True, distribution_cfg=gaussian),
        critic=RslRlModelCfg(hidden_dims=layers, obs_normalization=True),
        algorithm=RslRlPpoAlgorithmCfg(entropy_coef=entropy_coef),
    )


class DuckRunner(VelocityOnPolicyRunner):
    """Adds mirror augmentation, learning rate decay and the runtime's ONNX metadata.

    Advantages need no guard here: mjlab zeroes non-finite rewards, and the observation groups are
    sanitized, so only diverged weights can make them NaN. That is the queue's to detect.
    """

    def __init__(
        self,
        env: RslRlVecEnvWrapper,
        train_cfg: dict[str, Any],
        log_dir: str | None = None,
        device: str = "cpu",
    ) -> None:
        if train_cfg.get("mirror"):
            if not get_env_cfg(env.unwrapped).is_symmetric:
                raise ValueError("agent.mirror must be false: this skill uses one foot only")
            train_cfg["algorithm"]["symmetry_cfg"] = {
                "data_augmentation_func": MirrorAugmentation(env.unwrapped),
                "use_data_augmentation": True,
                "use_mirror_loss": train_cfg["mirror_loss"] > 0,
                "mirror_loss_coeff": train_cfg["mirror_loss"],
            }
        super().__init__(env, train_cfg, log_dir, device)
        self._initial_learning_rate = self.alg.learning_rate
        anneal_to = self.cfg.get("anneal_to", 1)
        if anneal_to != 1:
            if self.alg.schedule != "fixed" or anneal_to <= 0:
                raise ValueError(
                    f"agent.anneal_to={anneal_to} must be positive, and needs "
                    f"agent.algorithm.schedule='fixed', not {self.alg.schedule!r}"
                )
            self.alg.optimizer.register_step_pre_hook(self._decay_learning_rate)

    def export_policy_to_onnx(
        self, path: str, filename: str = "policy.onnx", verbose: bool = False
    ) -> None:
        super().export_policy_to_onnx(path, filename, verbose)
        attach_metadata_to_onnx(str(Path(path, filename)), dict(ONNX_METADATA))

    def _decay_learning_rate(self, optimizer: torch.optim.Optimizer, *_: object) -> None:
        """Goes by the env's step counter, which a resumed job restores."""
        env = self.env.unwrapped
        start = get_env_cfg(env).last_curriculum_iteration() * STEPS_PER_ITERATION
        end = self.cfg["max_iterations"] * self.cfg["num_steps_per_env"]
        fraction = min(max((env.common_step_counter - start) / max(end - start, 1), 0), 1)
        self.alg.learning_rate = self._initial_learning_rate * self.cfg["anneal_to"] ** fraction
        for group in optimizer.param_groups:
            group["lr"] = self.alg.learning_rate
