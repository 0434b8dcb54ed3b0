"""The process behind `queue play`: the exported ONNX in one of mjlab's viewers."""

import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import viser
from mjlab.rl import RslRlVecEnvWrapper
from mjlab.viewer import NativeMujocoViewer, ViserPlayViewer

from orchestrator.errors import ExitStatus
from orchestrator.state.job_specs import EvalSpec
from orchestrator.state.paths import JobPaths
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.evaluation import setup
from orchestrator.worker.evaluation.onnx_policy import OnnxPolicy
from orchestrator.worker.tasks.builder import build_env


def play_policy(spec: EvalSpec, viewer: str, host: str, port: int, scratch: JobPaths) -> None:
    """Run the policy in one env until the viewer closes."""
    config = setup.load_training_config(spec)
    checkpoint = setup.read_curriculum_stage(spec, config)
    onnx = spec.onnx or setup.export_checkpoint(spec, config, checkpoint, scratch)
    config.env.scene.num_envs = 1
    config.env.viewer.env_idx = 0
    env, physics = build_env(config.env, "cpu", setup.select_evaluation_physics(spec, config.env))
    env.common_step_counter = checkpoint.env_steps
    policy = OnnxPolicy(onnx, env, config.agent)
    wrapper = RslRlVecEnvWrapper(env)

    def compute_actions(obs: Any) -> torch.Tensor:
        policy.reset((env.episode_length_buf == 0).numpy())
        return policy(obs, range(env.num_envs))

    print(
        f"Playing {spec.onnx or checkpoint.path.name} on {physics} physics. Ctrl-C ends it.",
        flush=True,
    )
    if viewer == "native":
        NativeMujocoViewer(wrapper, compute_actions).run()
    else:
        # viser interprets MuJoCo's negative elevation as a camera below the ground.
        env.cfg.viewer.elevation = abs(env.cfg.viewer.elevation)
        # By default the viewer would listen on every interface.
        server = viser.ViserServer(host=host, port=port, label=spec.skill.name)
        ViserPlayViewer(wrapper, compute_actions, viser_server=server).run()
        server.stop()
    env.close()


def main(spec: str, viewer: str, host: str, port: str, scratch_directory: str) -> None:
    """Play the JSON `spec`, then delete `scratch_directory`. Exit with 2 on a config error."""
    scratch = JobPaths(Path(scratch_directory))
    scratch.policy.root.mkdir()
    try:
        play_policy(EvalSpec.model_validate_json(spec), viewer, host, int(port), scratch)
    except ConfigError as error:
        print(error, file=sys.stderr)
        sys.exit(ExitStatus.BAD_INPUT)
    except KeyboardInterrupt:  # The viewer catches it only once it is running.
        pass
    finally:
        shutil.rmtree(scratch.root, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
