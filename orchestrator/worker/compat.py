"""Support for mjlab 1.3 and its rsl_rl 5.0, which the upstream MicroDuck package pins."""

from importlib.metadata import version
from importlib.util import find_spec

from rsl_rl.algorithms import PPO

if find_spec("mjlab.viewer.model_sync"):
    from mjlab.viewer.model_sync import VIEWER_MODEL_FIELDS as RENDERED_MODEL_FIELDS

    NATIVE_PHYSICS_ERROR = None
else:
    RENDERED_MODEL_FIELDS = frozenset({"qpos0", "geom_rgba", "geom_size", "geom_pos", "geom_quat"})
    NATIVE_PHYSICS_ERROR = f"native physics needs mjlab 1.6, and this is {version('mjlab')}"


def restore_learning_rate(algorithm: PPO) -> None:
    """rsl_rl 5.0 loads the rate only into the optimizer, which restarts the adaptive schedule."""
    algorithm.learning_rate = algorithm.optimizer.param_groups[0]["lr"]


def get_rendered_geom_groups(viewer_cfg: object) -> tuple[int, ...]:
    """mjlab 1.3 has no `geom_group`, and renders MuJoCo's default groups."""
    return tuple(getattr(viewer_cfg, "geom_group", (1, 1, 1, 0, 0, 0)))
