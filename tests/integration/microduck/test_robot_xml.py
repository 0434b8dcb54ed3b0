"""`env.robot_xml`, on an MJCF file that is written here with another author's conventions."""

import pytest
from integration.microduck.constants import HOME

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("microduck")]

SOLE_HALF_HEIGHT = 0.011


def write_mjcf(path, spec):
    """Rename the bodies, use mesh soles 5 mm thicker, and add a jaw, a floor and actuators."""
    import itertools

    import mujoco
    import numpy as np

    for sensor in spec.sensors:
        spec.delete(sensor)
    corners = itertools.product((-0.027, 0.027), (-0.02, 0.02), (-1, 1))
    vertices = [value for x, y, z in corners for value in (x, y, z * SOLE_HALF_HEIGHT)]
    spec.add_mesh(name="sole", uservert=vertices)
    for geom in spec.geoms:
        if "sole" in geom.name or not geom.contype:
            spec.delete(geom)
    for side in ("left", "right"):
        site = spec.site(f"{side}_foot")
        site.parent.add_geom(
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname="sole",
            pos=site.pos + np.array([0.007, 0, 0.006]),
            quat=site.quat,
            group=3,
        )
    jaw = spec.body("head").add_body(name="jaw")
    jaw.add_joint(name="mouth", axis=[0, 1, 0], range=[-0.0873, 0.5])
    jaw.add_geom(size=[0.005, 0, 0], mass=0.02, group=3)
    for joint in spec.joints[1:]:
        spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint.name)
    for index, body in enumerate(spec.bodies[1:]):
        body.name = f"part_{index}"
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.option.timestep = 0.001
    path.write_text(spec.to_xml())
    return str(path)


@pytest.fixture
def mjcf_path(tmp_path, import_duck_module):
    return write_mjcf(
        tmp_path / "my robot.xml", import_duck_module("robot.model").build_walker_spec()
    )


def use_robot_xml(path):
    def edit(cfg):
        cfg.robot_xml = path
        cfg.__post_init__()  # As the queue's `set` and mjlab's flags do.

    return edit


def test_the_files_shapes_and_masses_replace_the_primitives(make_harness, mjcf_path):
    harness = make_harness("Velocity-Flat", 8, use_robot_xml(mjcf_path)).reset(twist=())
    assert max(harness.compute_penetration(index) for index in range(8)) == 0
    harness.hold_targets(HOME, 10)
    assert harness.model.body("robot/trunk").subtreemass[0] == pytest.approx(0.84066, abs=1e-4)
    assert harness.state.height.tolist() == pytest.approx([0.121] * 8, abs=0.0015)
    assert harness.state.double_support.all() and not harness.state.body_contact.any()
    assert harness.env.obs_buf["actor"].shape == (8, 61) and harness.model.nu == 14
    sole = harness.model.geom("robot/left_sole_0")
    assert harness.env.sim.model.geom_friction[:, sole.id, 0].std() > 0.05
    assert sole.priority == 1 and sole.group == 2


def test_a_file_of_the_wrong_variant_is_rejected(make_harness, mjcf_path):
    with pytest.raises(ValueError, match=r"my robot\.xml.*on rollers.*passive_LF_wheel"):
        make_harness("Swizzle-Flat", 1, use_robot_xml(mjcf_path))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot be loaded"), ("<mujoco", "cannot be loaded"), ("<mujoco/>", "free joint")],
)
def test_an_unusable_file_is_rejected_by_name(make_harness, tmp_path, content, message):
    path = tmp_path / "robot.xml"
    if content:
        path.write_text(content)
    with pytest.raises(ValueError, match=f"env.robot_xml=.*robot.xml.*{message}"):
        make_harness("Velocity-Flat", 1, use_robot_xml(str(path)))
