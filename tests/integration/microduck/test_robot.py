"""The model against Pollen Robotics' figures."""

import pytest
from integration.microduck.constants import HOME, SERVOS, make_pose

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]


def compile_posed(spec, joints=HOME):
    import mujoco

    model = spec.compile()
    data = mujoco.MjData(model)
    for name, angle in zip(SERVOS, joints, strict=True):
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    return model, data


@pytest.fixture
def specs(import_duck_module):
    return import_duck_module("robot.model")


def test_mass_center_of_mass_and_sites_at_home(specs):
    model, data = compile_posed(specs.build_walker_spec())
    assert model.body_mass.sum() == pytest.approx(0.82066, abs=1e-5)
    assert model.body("neck").subtreemass[0] == pytest.approx(0.297, abs=5e-4)
    assert data.body("trunk").subtree_com == pytest.approx([0.0014, -0.0003, 0.0200], abs=1e-4)
    for site, position in {
        "imu": [-0.0298, 0.01755, 0.031],
        "left_foot": [0.0013, 0.0424, -0.1172],
        "right_foot": [0.0013, -0.0424, -0.1172],
        "mouth_tip": [0.0698, -0.0001, 0.1046],
    }.items():
        assert data.site(site).xpos == pytest.approx(position, abs=1e-4), site


def test_joints_have_the_runtimes_order_limits_and_signs(specs):
    model, _ = compile_posed(specs.build_walker_spec())
    assert [model.joint(i).name for i in range(1, model.njnt)] == SERVOS
    assert model.joint("left_hip_yaw").range == pytest.approx([-0.436332, 0.523599], abs=1e-6)
    assert model.joint("right_hip_yaw").range == pytest.approx([-0.523599, 0.436332], abs=1e-6)

    def get_beak_direction(joint):
        _, data = compile_posed(
            specs.build_walker_spec(), [0.3 * (name == joint) for name in SERVOS]
        )
        return data.site("mouth_tip").xmat[::3]

    assert (
        get_beak_direction("neck_pitch")[2] > 0.2
        and get_beak_direction("head_pitch")[2] < -0.2
        and get_beak_direction("head_yaw")[1] > 0.2
    )


def test_negated_leg_angles_give_the_mirror_image(specs):
    _, data = compile_posed(specs.build_walker_spec(), make_pose([0.3, -0.2, 0.5, 0.9, -0.4]))
    assert data.body("left_foot").xipos * [1, -1, 1] == pytest.approx(data.body("right_foot").xipos)


def test_rollers_and_ball(specs):
    model, data = compile_posed(specs.build_roller_spec())
    assert model.body_mass.sum() == pytest.approx(0.83876, abs=1e-4)
    for wheel in ("LF", "LR", "RF", "RR"):
        joint = model.joint(f"passive_{wheel}_wheel")
        assert not joint.limited and list(joint.axis) == [0, 1, 0]
        assert data.joint(joint.name).xanchor[2] - 0.015 == pytest.approx(-0.141, abs=1e-3)
    ball = specs.build_ball_spec().compile().body("ball")
    assert [ball.mass[0], *ball.inertia] == pytest.approx([0.015, *[1.225e-5] * 3])


def test_soles_are_level_at_home_with_a_raised_heel_and_no_self_contact(specs):
    _, data = compile_posed(specs.build_walker_spec())
    for side in ("left", "right"):
        site = data.site(f"{side}_foot")
        assert site.xmat[8] == pytest.approx(1, abs=1e-4)
        centers = [data.geom(f"{side}_sole_{part}").xpos[2] for part in ("inner", "outer", "heel")]
        clearances = [center - 0.0075 - site.xpos[2] for center in centers]
        assert clearances == pytest.approx([0, 0, 0.0009], abs=1e-4)
    assert data.ncon == 0


def test_frames_match_mujocos_rotation_matrices(get_harness):
    import mujoco

    harness = get_harness("Roulade-Flat", start="mid_roll")
    host = mujoco.MjData(harness.model)
    host.qpos[:] = harness.data.qpos[0].numpy()
    mujoco.mj_kinematics(harness.model, host)
    state = harness.state
    assert state.rotation[0].flatten() == pytest.approx(host.body("robot/trunk").xmat, abs=1e-5)
    expected = host.site("robot/right_foot").xmat
    assert state.foot_rotations[0, 1].flatten() == pytest.approx(expected, abs=1e-5)
    assert state.sin_beak_pitch[0] == pytest.approx(-host.site("robot/mouth_tip").xmat[6], abs=1e-5)
