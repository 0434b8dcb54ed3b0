"""Record poses during the rollouts, and select the episodes for the GIFs."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import cast

import numpy as np
from mjlab.envs import ManagerBasedRlEnv
from mjlab.tasks.tracking.mdp import MotionCommand
from torch import Tensor

from orchestrator.state.paths import PolicyPaths
from orchestrator.worker.compat import RENDERED_MODEL_FIELDS, get_rendered_geom_groups
from orchestrator.worker.evaluation.metrics import Episode
from orchestrator.worker.evaluation.video.scene import Clip, RenderRequest, View

MIN_FRAME_SECONDS = 0.02
"""Browsers play a GIF with shorter frames in slow motion."""
WORST_CLIP_FRAME_SECONDS = 0.08
"""The worst episode may be long, so its clip has a lower frame rate."""


class PoseRecorder:
    """Records the poses of one batch, up to each env's first reset."""

    def __init__(self, env: ManagerBasedRlEnv, running: Tensor) -> None:
        self.data = env.sim.data
        fields = ["qpos", "mocap_pos", "mocap_quat"] if env.sim.mj_model.nmocap else ["qpos"]
        self.poses: dict[str, list[np.ndarray]] = {name: [] for name in fields}
        self.motion: MotionCommand | None = None
        if hasattr(env.cfg.commands.get("motion"), "motion_file"):
            self.motion = cast(MotionCommand, env.command_manager.get_term("motion"))
        self.reference_qpos: list[np.ndarray] = []
        self.lengths = np.zeros(env.num_envs, int)
        self.model_fields = {
            name: getattr(env.sim.model, name)[:].numpy().copy()
            for name in env.sim.expanded_fields & RENDERED_MODEL_FIELDS
        }
        self.record_step(running)

    def record_step(self, running: Tensor) -> None:
        """Append the current poses, and extend the episodes of the `running` envs."""
        for name, rows in self.poses.items():
            rows.append(getattr(self.data, name)[:].numpy().copy())
        if self.motion:
            self.reference_qpos.append(self._get_reference_qpos(self.motion))
        self.lengths += running.numpy() & np.isfinite(self.poses["qpos"][-1]).all(1)

    def build_clip(self, index: int, caption: str) -> Clip:
        """Return the whole episode of env `index`."""
        length = max(1, self.lengths[index])

        def select_env(rows: list[np.ndarray]) -> np.ndarray:
            return np.stack([row[index] for row in rows[:length]])

        poses = {name: select_env(rows) for name, rows in self.poses.items()}
        fields = {name: values[index].copy() for name, values in self.model_fields.items()}
        reference = select_env(self.reference_qpos) if self.motion else None
        return Clip(caption, poses, fields, range(length), reference)

    def _get_reference_qpos(self, motion: MotionCommand) -> np.ndarray:
        qpos = self.poses["qpos"][-1].copy()
        indexing = motion.robot.indexing
        qpos[:, indexing.free_joint_q_adr[:3]] = motion.body_pos_w[:, 0]
        qpos[:, indexing.free_joint_q_adr[3:]] = motion.body_quat_w[:, 0]
        qpos[:, indexing.joint_q_adr] = motion.joint_pos
        return qpos


@dataclass
class ClipSelector:
    """Keeps the first episodes of each case, and the worst episode of all."""

    env: ManagerBasedRlEnv
    frame_count: int
    single_episode: bool
    """Show one whole episode, at a frame rate that fits it into `frame_count`."""
    first_clips: dict[str, list[Clip]] = field(default_factory=dict)
    worst: tuple[Episode, Clip] | None = None

    @property
    def is_full(self) -> bool:
        return sum(map(_count_steps, self.first_clips.values())) >= self.frame_count

    def add_batch(
        self, case: str, episodes: dict[int, Episode], poses: PoseRecorder, scored: bool
    ) -> None:
        """Consider the policy's `episodes`, by env index. Only a scored one can be the worst."""
        clips = self.first_clips.setdefault(case, [])
        # Start from the middle index: mjlab gives the first envs the first terrain, often flat.
        for index in sorted(episodes, key=lambda index: abs(index - self.env.num_envs // 2)):
            episode = episodes[index]
            if _count_steps(clips) < self.frame_count:
                clips.append(poses.build_clip(index, case))
            if scored and (not self.worst or episode.severity > self.worst[0].severity):
                caption = f"{case}: {episode.failures[0]}" if case and episode.failures else case
                self.worst = episode, poses.build_clip(index, caption)

    def build_render_request(self, paths: PolicyPaths, size: tuple[int, int]) -> RenderRequest:
        """Describe `rollout.gif` and `worst.gif` for the renderer process."""
        gifs = {paths.gif: self._select_rollout_clips(), paths.worst_gif: [self._trim_worst_clip()]}
        view = _get_view(self.env)
        return RenderRequest(self.env.sim.mj_model, view, size, self.env.step_dt, gifs)

    def _select_rollout_clips(self) -> list[Clip]:
        """Take the cases' episodes in round-robin order, regardless of their results."""
        clips = list(filter(None, chain(*zip_longest(*self.first_clips.values()))))
        stride = self._count_steps_in(MIN_FRAME_SECONDS)
        if self.single_episode:
            stride = max(stride, math.ceil(len(clips[0].steps) / self.frame_count))
            return [replace(clips[0], steps=clips[0].steps[::stride])]
        selected = []
        remaining = self.frame_count
        for clip in clips:
            if remaining > 0:
                selected.append(replace(clip, steps=clip.steps[:remaining:stride]))
                remaining -= len(clip.steps)
        return selected

    def _trim_worst_clip(self) -> Clip:
        assert self.worst
        episode, clip = self.worst
        stride = math.ceil(len(clip.steps) / math.ceil(self.frame_count / 2))
        stride = min(stride, self._count_steps_in(WORST_CLIP_FRAME_SECONDS))
        stride = max(stride, self._count_steps_in(MIN_FRAME_SECONDS))
        if episode.terminated:  # Keep the end, which shows the cause.
            return replace(clip, steps=clip.steps[::-stride][: self.frame_count][::-1])
        return replace(clip, steps=clip.steps[::stride][: self.frame_count])

    def _count_steps_in(self, seconds: float) -> int:
        return math.ceil(seconds / self.env.step_dt - 1e-6)


def _count_steps(clips: list[Clip]) -> int:
    return sum(len(clip.steps) for clip in clips)


def _get_view(env: ManagerBasedRlEnv) -> View:
    """Track the body that the task's viewer config names, or else the first jointed body."""
    viewer = env.cfg.viewer
    body_id = int(env.sim.mj_model.jnt_bodyid[0]) if env.sim.mj_model.njnt else 0
    if entity := env.scene.entities.get(viewer.entity_name or ""):
        body_id = entity.indexing.root_body_id
        if viewer.body_name in entity.body_names:
            body_id = entity.indexing.bodies[entity.body_names.index(viewer.body_name)].id
    groups = get_rendered_geom_groups(viewer)
    return View(body_id, viewer.distance, viewer.elevation, viewer.azimuth, viewer.fovy, groups)
