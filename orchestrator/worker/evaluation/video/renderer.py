"""The renderer process: read a pickled `RenderRequest` from stdin and write its GIFs."""

import os
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from orchestrator.state.atomic_io import replace_atomically
from orchestrator.worker.evaluation.video.scene import Clip, RenderRequest

CAMERA_SMOOTHING_SECONDS = 0.25  # Without smoothing, the ground shakes with every footstep.
VIEW_RANGE = 8  # In camera distances. Fog hides the boundary.
SKY_RGBA = (0.75, 0.82, 0.9, 1)
REFERENCE_RGBA = np.array((0.3, 1, 0.4, 0.4), np.float32)
PALETTE_SIZE = 96
PALETTE_SAMPLE_COUNT = 12


class Renderer:
    def __init__(self, request: RenderRequest) -> None:
        self.model = request.model
        self.view = request.view
        self.step_seconds = request.step_seconds
        width, height = request.size
        self._configure_model(width, height)
        self.data = mujoco.MjData(self.model)
        self.renderer = mujoco.Renderer(self.model, height, width, self.model.ngeom + 1000)
        self.scene = self.renderer.scene
        # A software renderer would spend most of each frame on shadows and reflections.
        self.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        self.scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        self.scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True
        self.camera = mujoco.MjvCamera()
        self.camera.distance = self.view.distance
        self.camera.elevation = self.view.elevation
        self.options = mujoco.MjvOption()
        self.options.geomgroup[:] = self.view.geom_groups
        self.options.sitegroup[:] = 0
        self.options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False
        self.groups = self.model.geom_group.copy()
        self.font = ImageFont.load_default(max(9, height // 20))

    def render_clip(self, clip: Clip) -> Iterator[Image.Image]:
        """Yield one captioned frame for each of `clip.steps`."""
        for name, values in clip.model_fields.items():
            getattr(self.model, name)[:] = values.reshape(getattr(self.model, name).shape)
        self._set_pose(clip, 0)
        self.camera.azimuth = self._compute_azimuth()
        decay = np.exp(-clip.steps.step * self.step_seconds / CAMERA_SMOOTHING_SECONDS)
        for step in clip.steps:
            self._set_pose(clip, step)
            self._move_camera(0 if step == clip.steps[0] else decay)
            self.renderer.update_scene(self.data, self.camera, self.options)
            if clip.reference_qpos is not None:
                self._add_reference(clip.reference_qpos[step])
            self._add_sky()
            frame = Image.fromarray(self.renderer.render())
            caption = f"{step * self.step_seconds:.2f} s · {clip.caption}".removesuffix(" · ")
            text = " ".join(caption.split())
            ImageDraw.Draw(frame).text(
                (3, frame.height - 2), text, "white", self.font, "ld", stroke_width=1, stroke_fill=0
            )
            yield frame

    def _set_pose(self, clip: Clip, step: int) -> None:
        for name, rows in clip.poses.items():
            getattr(self.data, name)[:] = rows[step]
        for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_camlight, mujoco.mj_tendon):
            stage(self.model, self.data)

    def _compute_azimuth(self) -> float:
        """View a free body from the same side at any heading, and a slide joint side-on."""
        body_id = self.view.tracked_body_id
        if self.model.body_jntnum[body_id]:
            joint = self.model.body_jntadr[body_id]
            if self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                # The body's y axis stays horizontal when the robot lies on its front or back.
                x, y, _ = self.data.xmat[body_id].reshape(3, 3)[:, 1]
                return self.view.azimuth + np.degrees(np.arctan2(-x, y))
            x, y, z = self.data.xaxis[joint]
            if self.model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE and abs(z) < 0.5:
                return 90 + np.degrees(np.arctan2(y, x))
        return self.view.azimuth

    def _move_camera(self, decay: float) -> None:
        """Scale the camera's lag by `decay`, and hide the geoms beyond `VIEW_RANGE`."""
        target = self.data.xpos[self.view.tracked_body_id]
        lag = (target - self.camera.lookat) * decay
        # Clamp the lag, so that a fast robot stays in the frame.
        lag *= min(1, 0.15 * self.view.distance / max(float(np.linalg.norm(lag)), 1e-9))
        self.camera.lookat[:] = target - lag
        radii = self.model.geom_rbound  # Zero for a plane.
        distances = np.linalg.norm(self.data.geom_xpos - target, axis=1) - radii
        far = (distances > VIEW_RANGE * self.view.distance) & (radii > 0)
        if not self.options.geomgroup[-1]:
            self.model.geom_group[:] = np.where(far, len(self.options.geomgroup) - 1, self.groups)

    def _add_reference(self, qpos: np.ndarray) -> None:
        """Add the robot's primitive colliders at `qpos`. Meshes are slow in a software renderer."""
        model = self.model
        self.data.qpos[:] = qpos
        mujoco.mj_kinematics(model, self.data)
        root_id = model.body_rootid[self.view.tracked_body_id]
        on_robot = model.body_rootid[model.geom_bodyid] == root_id
        collides = (model.geom_contype | model.geom_conaffinity) > 0
        is_primitive = model.geom_type != mujoco.mjtGeom.mjGEOM_MESH
        for index in np.flatnonzero(on_robot & collides & is_primitive):
            geom = self.scene.geoms[self.scene.ngeom]
            shape = (model.geom_type[index], model.geom_size[index])
            pose = (self.data.geom_xpos[index], self.data.geom_xmat[index])
            mujoco.mjv_initGeom(geom, *shape, *pose, REFERENCE_RGBA)
            geom.transparent = True
            self.scene.ngeom += 1

    def _add_sky(self) -> None:
        """Cover MuJoCo's black background with a box that is far enough to take the fog colour."""
        distance = VIEW_RANGE * self.view.distance
        forward = self.scene.camera[0].forward.astype(float)
        up = self.scene.camera[0].up.astype(float)
        mujoco.mjv_initGeom(
            self.scene.geoms[self.scene.ngeom],
            mujoco.mjtGeom.mjGEOM_BOX,
            size=distance * np.array([10, 10, 0.01]),
            pos=self.camera.lookat + distance * forward,
            mat=np.column_stack([np.cross(up, forward), up, forward]).flatten(),
            rgba=np.array(SKY_RGBA, np.float32),
        )
        self.scene.ngeom += 1

    def _configure_model(self, width: int, height: int) -> None:
        model = self.model
        model.vis.global_.offwidth = width
        model.vis.global_.offheight = height
        model.vis.global_.fovy = self.view.fovy or model.vis.global_.fovy
        model.vis.quality.shadowsize = 0
        # The clipping planes scale with the extent, which by default covers the whole terrain.
        model.stat.extent = self.view.distance
        model.vis.map.fogstart = VIEW_RANGE / 2
        model.vis.map.fogend = VIEW_RANGE
        model.vis.rgba.fog = SKY_RGBA
        # The `sameframe` optimisations would ignore randomised offsets.
        for flags in (model.body_sameframe, model.geom_sameframe, model.site_sameframe):
            flags[:] = mujoco.mjtSameFrame.mjSAMEFRAME_NONE


def compute_gif_delays(durations: list[float]) -> list[int]:
    """Convert seconds to milliseconds in the GIF unit of 10 ms, without accumulating error."""
    end_times = np.round(np.cumsum([0, *durations]) * 100 + 1e-6).astype(int)
    return (np.diff(end_times) * 10).tolist()


def _write_gif(path: Path, frames: list[Image.Image], delays: list[int]) -> None:
    """Use one palette without dithering, which avoids flicker and compresses well."""
    sample = frames[:: max(1, len(frames) // PALETTE_SAMPLE_COUNT)]
    stacked = Image.fromarray(np.concatenate([np.asarray(frame) for frame in sample]))
    # MAXCOVERAGE preserves the colours of a small robot on a large floor.
    palette = stacked.quantize(PALETTE_SIZE, Image.Quantize.MAXCOVERAGE, kmeans=3)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    with replace_atomically(path) as temporary:
        first.save(temporary, "GIF", save_all=True, append_images=rest, duration=delays, loop=0)


def _main() -> None:
    request: RenderRequest = pickle.load(sys.stdin.buffer)
    renderer = Renderer(request)
    for path, clips in request.gifs.items():
        frames = [frame for clip in clips for frame in renderer.render_clip(clip)]
        durations = [clip.steps.step * request.step_seconds for clip in clips for _ in clip.steps]
        _write_gif(path, frames, compute_gif_delays(durations))
    os._exit(0)  # Skip the teardown of the GL context, which can crash.


if __name__ == "__main__":
    _main()
