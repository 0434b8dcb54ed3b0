"""A duck env on native physics that can be set to any state and queried for its rewards."""

import mujoco
import numpy as np
import torch
from integration.microduck.constants import HOME
from mjlab.tasks.registry import load_env_cfg
from workspace_tasks.microduck.mdp.robot_state import get_robot_state

from orchestrator.worker.native import make_env


class Harness:
    def __init__(self, task, num_envs=16, edit=lambda cfg: None):
        cfg = load_env_cfg(f"Duck-{task}")
        cfg.scene.num_envs = num_envs
        cfg.seed = 0
        edit(cfg)
        self.env = make_env(cfg)
        self.model = self.env.sim.mj_model
        self.data = self.env.sim.data
        self.action = self.env.action_manager.get_term("joint_pos")
        self.commands = {
            name: self.env.command_manager.get_term(name) for name in ("twist", "head", "body")
        }

    @property
    def state(self):
        return get_robot_state(self.env)

    def reset(self, start=None, iteration=0, twist=None):
        """With `twist`, every command is pinned and its filter settled; otherwise it is sampled."""
        self.env.common_step_counter = 24 * iteration
        self.env.event_manager.get_term_cfg("start").func.pin(start)
        for name, command in self.commands.items():
            if twist is None:
                command.unpin()
            else:
                command.pin(*(twist if name == "twist" else ()))
        self.env.reset(seed=0)
        if twist is not None:
            self.settle_commands()
        return self

    def settle_commands(self):
        for command in self.commands.values():
            command.command.copy_(command.encode_setpoint())

    def hold_targets(self, joints, step_count):
        """Simulate with constant joint targets."""
        action = self.action.compute_action(torch.tensor(joints))
        for _ in range(step_count):
            self.env.step(action)

    def step_to(
        self,
        joints=HOME,
        pitch=0,
        roll=0,
        height=None,
        velocity=(0, 0, 0),
        angular_velocity=(0, 0, 0),
    ):
        """End one step in this state, facing +x, and return env 0's weighted rewards by name.

        Without `height`, the robot just touches flat ground.
        """
        host = mujoco.MjData(self.model)
        host.qpos[:] = self.data.qpos[0].numpy()
        host.qpos[2] = 1.0 if height is None else height
        mujoco.mju_euler2Quat(host.qpos[3:7], np.radians([pitch, roll, 0]), "yxz")
        host.qpos[self.state.servo.qpos_ids.numpy()] = joints
        if height is None:
            host.qpos[2] -= self._compute_clearance(host) + 0.001
        self.data.qpos[0] = torch.tensor(host.qpos).float()
        self.data.qvel[0, :6] = torch.tensor([*velocity, *angular_velocity]).float()
        self.state.start_yaw[0] = 0.0
        self.env.sim.forward()
        self.env.scene.update(0.0)
        self.env.common_step_counter += 1
        self.state.begin_step()
        self.env.termination_manager.compute()
        self.env.reward_manager.compute(self.env.step_dt)
        self.env.command_manager.compute(0.0)
        terms = self.env.reward_manager.get_active_iterable_terms(0)
        return {name: value for name, (value,) in terms}

    def is_terminated(self, termination):
        return bool(self.env.termination_manager.get_term(termination)[0])

    def compute_raw_observations(self, group):
        """Return each term's value before noise and delay."""
        self.state.invalidate_cache()
        manager = self.env.observation_manager
        terms = {name: manager.get_term_cfg(group, name) for name in manager.active_terms[group]}
        return {name: term.func(self.env, **term.params).clone() for name, term in terms.items()}

    def compute_penetration(self, env_index):
        """Return how deep the robot is inside anything else, by MuJoCo's own collision test."""
        host = mujoco.MjData(self.model)
        host.qpos[:] = self.data.qpos[env_index].numpy()
        mujoco.mj_fwdPosition(self.model, host)
        robot_geom_counts = self._get_robot_geom_mask()[host.contact.geom].sum(1)
        return -host.contact.dist[robot_geom_counts == 1].min(initial=0)

    def _get_robot_geom_mask(self):
        return self.model.body_rootid[self.model.geom_bodyid] == self.state.trunk_id

    def _compute_clearance(self, host):
        mujoco.mj_kinematics(self.model, host)
        ground = self.model.geom("terrain").id
        colliders = np.flatnonzero(self._get_robot_geom_mask() & (self.model.geom_contype > 0))
        return min(mujoco.mj_geomDistance(self.model, host, ground, g, 5, None) for g in colliders)
