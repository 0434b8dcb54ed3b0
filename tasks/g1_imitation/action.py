"""Joint position targets, optionally as residuals on the reference motion."""

from dataclasses import dataclass, replace
from typing import cast

from mjlab.envs import ManagerBasedRlEnv
from mjlab.envs.mdp.actions import JointPositionAction, JointPositionActionCfg
from mjlab.tasks.tracking.mdp import MotionCommand
from torch import Tensor


class MotionRelativeAction(JointPositionAction):
    def process_actions(self, actions: Tensor) -> None:
        super().process_actions(actions)
        command = cast(MotionCommand, self._env.command_manager.get_term("motion"))
        self._processed_actions += command.joint_pos[:, self.target_ids]


@dataclass(kw_only=True)
class ImitationActionCfg(JointPositionActionCfg):
    relative_to_motion: bool = False
    """Add the reference pose to the action. On a robot, add the ONNX's `joint_pos` output."""

    def build(self, env: ManagerBasedRlEnv) -> JointPositionAction:
        if self.relative_to_motion:
            return MotionRelativeAction(replace(self, use_default_offset=False), env)
        return super().build(env)
