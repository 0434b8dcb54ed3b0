"""The env config of a duck skill: mjlab's, plus curricula, a success test and a manifest."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, cast

from mjlab.envs import ManagerBasedRlEnvCfg

from ..mdp.actions import FilteredJointPositionActionCfg
from ..mdp.curriculum import STEPS_PER_ITERATION, Stages
from ..mdp.robot_state import Tracker
from ..robot.mjcf import load_robot_spec


@dataclass(kw_only=True)
class DuckEnvCfg(ManagerBasedRlEnvCfg):
    curriculum_scale: float = 1.0
    """Multiplies the iteration of every stage. At 0, training starts in the last stage."""
    stages: dict[str, Stages] = field(default_factory=dict)
    """Pushes, randomization ranges and command ranges."""
    weight_stages: dict[str, Stages] = field(default_factory=dict)
    """The fraction of a reward's weight that applies, so that `weight` scales every stage."""
    starts: dict[str, Stages] = field(default_factory=dict)
    """Relative weight of each kind of initial state."""
    robot_xml: str | None = None
    """Path of an MJCF file of the robot, to use in place of the built-in primitives."""

    trackers: ClassVar[tuple[type[Tracker], ...]]
    """The trackers that the skill's terms use, in update order."""
    on_rollers: ClassVar[bool] = False
    is_symmetric: ClassVar[bool] = True
    """Whether the mirror image of an episode has the same return."""
    manifest_fields: ClassVar[Mapping[str, object]] = {}
    """The skill's own fields of the runtime's manifest."""
    manifest_command: ClassVar[Mapping[str, object]] = {}
    """The skill's own fields of that manifest's `command`."""

    def __post_init__(self) -> None:
        if self.robot_xml:
            spec_fn = partial(load_robot_spec, self.robot_xml, self.on_rollers)
            robot = replace(self.scene.entities["robot"], spec_fn=spec_fn)
            self.scene = replace(self.scene, entities={**self.scene.entities, "robot": robot})

    @property
    def joint_action(self) -> FilteredJointPositionActionCfg:
        return cast(FilteredJointPositionActionCfg, self.actions["joint_pos"])

    def get_stage_value(self, stages: Stages, step: int) -> float:
        """Return the value of `stages` at env step `step`; zero before the first."""
        iteration = step / STEPS_PER_ITERATION
        started = [stage for stage in stages if stage[0] * self.curriculum_scale <= iteration]
        return max(started, key=lambda stage: stage[0])[1] if started else 0.0

    def last_curriculum_iteration(self) -> int:
        """Return the iteration at which the last stage starts."""
        schedules = (*self.stages.values(), *self.weight_stages.values(), *self.starts.values())
        last = max((start for stages in schedules for start, _ in stages), default=0)
        return round(last * self.curriculum_scale)

    def success_test(self) -> Mapping[str, object]:
        """Return the skill's success test."""
        raise NotImplementedError

    def deploy_manifest(self) -> dict[str, object]:
        """Return the task's part of the `manifest.json` that the robot's runtime loads."""
        return {
            "schema_version": 2,
            "model_api": 1,
            "file": "policy.onnx",
            "obs_len": 61,
            "action_len": 14,
            "robot": {"model": "microduck", "hw_rev": 1, "servos": "xl330", "control_hz": 50},
            "action_scale": self.joint_action.scale,
            "mode": "roller" if self.on_rollers else "walk",
            "entry_pose": "standing",
            "mouth": "robot",
            **self.manifest_fields,
            "command": {
                "encoding": "constant",
                "idle": [0.0, 0.0, 0.0],
                "twist": "unused",
                "head": "offsets from home" if "head_tracking" in self.rewards else "unused",
                "body": "unused",
                **self.manifest_command,
            },
        }
