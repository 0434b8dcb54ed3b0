"""Known without importing mjlab, so that tests can be collected at once."""

BUDGETS = {
    "Velocity": 25_000,
    "Rollers": 25_000,
    "Swizzle": 25_000,
    "VelStand": 10_000,
    "GroundPick": 10_000,
    "StandUp": 7_500,
    "SitStand": 7_500,
    "Roulade": 7_500,
    "BallKick": 5_000,
}
FLAT = [f"{family}-Flat" for family in BUDGETS]
ROUGH = [f"{name}-Rough" for name in ("Velocity", "VelStand", "GroundPick", "StandUp", "SitStand")]
TASKS = FLAT + ROUGH
LAST_STAGE = 10_000
"""An iteration after every curriculum stage."""

LEG = ["hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle"]
SERVOS = [
    *(f"left_{joint}" for joint in LEG),
    *("neck_pitch", "head_pitch", "head_yaw", "head_roll"),
    *(f"right_{joint}" for joint in LEG),
]


def make_pose(leg, neck=0.3491, head=0.3491):
    return [*leg, neck, head, 0, 0, *(-angle for angle in leg)]


HOME = make_pose([0, -0.0873, -0.4579, -0.0049, 0.4530])
SIT = make_pose([0, 0, -0.4079, 1.35, 0])
CROUCH = make_pose([0, -0.0873, -1.15, 1.25, 1.05])
TUCK = make_pose([0, -0.0873, -1.15, 1.25, 1.05], neck=-1, head=1)
