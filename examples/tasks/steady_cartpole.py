"""mjlab's Cartpole with a success test. Copy it into a workspace's tasks/ to queue it."""

from mjlab.tasks.cartpole.cartpole_env_cfg import cartpole_balance_env_cfg, cartpole_ppo_runner_cfg
from mjlab.tasks.registry import register_mjlab_task


def record_step(env):
    cart, pole = env.scene["cartpole"].data.joint_pos.unbind(1)
    return {"cart": cart, "tilt": pole.rad2deg().abs()}


def make_case(initial_angle):
    def set_initial_angle(env):
        reset = env.event_manager.get_term_cfg("reset_hinge")
        reset.params["position_range"] = (initial_angle - 0.02, initial_angle + 0.02)

    criteria = {
        "drops the pole": lambda trace: (trace["tilt"] > 30).any(0),
        "ends over 1 m off centre": lambda trace: trace["cart"][-1].abs() > 1,
    }
    return {"seconds": 5, "start": set_initial_angle, "criteria": criteria}


def success_test():
    cases = {"upright": make_case(0), "leaning": make_case(0.1)}
    return {"pass_rate": 0.9, "record": record_step, "cases": cases}


cfg = cartpole_balance_env_cfg()
cfg.success_test = success_test
register_mjlab_task(
    "Cartpole-Steady", cfg, cartpole_balance_env_cfg(play=True), cartpole_ppo_runner_cfg()
)
