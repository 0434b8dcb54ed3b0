"""Joint position targets, post-processed as the robot's runtime does."""

import math
from dataclasses import dataclass

import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.mdp.actions import JointPositionAction, JointPositionActionCfg
from torch import Tensor

from ..robot import runtime
from .masks import EnvSelection, assign_where, to_mask
from .robot_state import get_robot_state
from .shaping import sample_uniform


@dataclass(kw_only=True)
class FilteredJointPositionActionCfg(JointPositionActionCfg):
    filter_weights: tuple[float, ...] = runtime.TARGET_FILTER
    """Weight of the new value in each target's low-pass filter. 1 disables it."""
    nominal_voltage: float | None = runtime.NOMINAL_VOLTAGE
    """Actions are multiplied by this / battery voltage. None disables the compensation."""
    firmware_gains: tuple[float, float] = (runtime.FIRMWARE_GAIN, runtime.FIRMWARE_GAIN)
    """Each episode uses one of the two."""

    def build(self, env: ManagerBasedRlEnv) -> "FilteredJointPositionAction":
        return FilteredJointPositionAction(self, env)


class FilteredJointPositionAction(JointPositionAction):
    """The observed previous action stays the network's raw output, as on the robot."""

    cfg: FilteredJointPositionActionCfg

    def __init__(self, cfg: FilteredJointPositionActionCfg, env: ManagerBasedRlEnv) -> None:
        super().__init__(cfg, env)
        self.filter_weights = torch.tensor(cfg.filter_weights, device=self.device)
        self.nominal_voltage = cfg.nominal_voltage
        self.filtered_targets = torch.zeros_like(self._raw_actions)
        self._servo = get_robot_state(env).servo

    def process_actions(self, actions: Tensor) -> None:
        self._raw_actions.copy_(actions)
        self.filtered_targets.lerp_(actions * self._get_scale() + self._offset, self.filter_weights)
        targets = self.filtered_targets.clamp(-math.pi, math.pi)
        if self.cfg.clip is not None:
            targets = targets.clamp(*self._clip.unbind(-1))
        encoder_bias = self._entity.data.encoder_bias.index_select(1, self._target_ids)
        self._entity.data.joint_pos_target.index_copy_(1, self._target_ids, targets - encoder_bias)
        get_robot_state(self._env).begin_step()

    def apply_actions(self) -> None:
        """Do nothing: the targets are constant through a control step."""

    def compute_action(self, targets: Tensor) -> Tensor:
        """Return the action that, held constant, commands `targets`."""
        return (targets - self._offset) / self._get_scale()

    def reset(self, env_ids: EnvSelection = None) -> None:
        mask = to_mask(self._env, env_ids)
        servo = self._servo
        pose = get_robot_state(self._env).data.qpos.index_select(1, servo.qpos_ids)
        assign_where(mask, self._raw_actions, 0.0)
        assign_where(mask, self.filtered_targets, pose)
        gain = torch.where(sample_uniform(servo.firmware_gain) < 0, *self.cfg.firmware_gains)
        assign_where(mask, servo.firmware_gain, gain)
        servo.start_episode(mask[:, None], pose)

    def _get_scale(self) -> Tensor | float:
        if self.nominal_voltage is None:
            return self._scale
        return self._scale * self.nominal_voltage / self._servo.battery_voltage
