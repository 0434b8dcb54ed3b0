"""Parsing, validating and converting motion files."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from mjlab.tasks.registry import load_env_cfg
from scipy.spatial.transform import Rotation
from support.workspace import REPOSITORY

from orchestrator.manifest.schema import Motion
from orchestrator.state.paths import Workspace
from orchestrator.worker.errors import ConfigError
from orchestrator.worker.motion import configure_motion

MOTIONS = REPOSITORY / "motions"
CARTWHEEL = np.loadtxt(MOTIONS / "cartwheel.csv", delimiter=",")
TEXT = (MOTIONS / "cartwheel.csv").read_text()


@pytest.fixture
def convert(tmp_path):
    def convert(content, task="Mjlab-Tracking-Flat-Unitree-G1", **keys):
        path = tmp_path / ("clip.npz" if isinstance(content, dict) else "clip.csv")
        if isinstance(content, dict):
            np.savez(path, **content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            np.savetxt(path, content, delimiter=",")
        cfg = load_env_cfg(task)
        fps = None if isinstance(content, dict) else 30
        configure_motion(cfg, Motion(**{"file": path.name, "fps": fps} | keys), Workspace(tmp_path))
        convert.output_path = Path(cfg.commands["motion"].motion_file)
        return dict(np.load(convert.output_path))

    return convert


def add_offset(index, offset):
    rows = CARTWHEEL.copy()
    rows[index] += offset
    return rows


def test_shipped_motions_match_their_script_and_are_valid(convert):
    script = runpy.run_path(MOTIONS / "make_motions.py")
    for name, keyframes in script["MOTIONS"].items():
        rows = np.loadtxt(MOTIONS / name, delimiter=",")
        assert np.allclose(rows, script["interpolate_frames"](keyframes), atol=1e-3)
        assert len(convert(rows)["joint_pos"]) == round(max(keyframes) * 50) + 1


def test_velocities_are_derivatives_of_the_poses(convert):
    motion = convert(CARTWHEEL)
    for pose, rate in (("joint_pos", "joint_vel"), ("body_pos_w", "body_lin_vel_w")):
        assert np.allclose(np.gradient(motion[pose], 0.02, axis=0), motion[rate], atol=0.1)
    hand = Rotation.from_quat(np.roll(motion["body_quat_w"][:, -1], -1, axis=1))
    angular_velocity = (hand[2:] * hand[:-2].inv()).as_rotvec() / 0.04
    assert np.abs(angular_velocity).max() > 3
    assert np.allclose(angular_velocity, motion["body_ang_vel_w"][1:-1, -1], atol=0.1)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z,qx,qy,qz,qw," + ",".join(f"joint {n}" for n in range(29)) + "\n" + TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "\n# take 2\n" + TEXT.replace("\n", ",\n\n", 3) + "  \n,,,\n",
        TEXT.replace(",", " , ").rstrip(),
        TEXT.replace(",", ";", 500).replace(",", "\t"),
    ],
    ids=["header", "excel", "blank lines", "spaces", "semicolons and tabs"],
)
def test_csv_dialects_give_the_same_motion(convert, text):
    expected = convert(TEXT.encode())
    actual = convert(text.encode())
    assert all(np.array_equal(expected[name], actual[name]) for name in expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CARTWHEEL[:, :-1], "line 1 has 35 columns; expected 36"),
        (CARTWHEEL[:, [0, 1, 2, 6, 3, 4, 5, *range(7, 36)]], "seem to be wxyz; expected xyzw"),
        (add_offset(np.s_[9, 6], 0.5), "norm of 1.5 at line 10"),
        (add_offset(np.s_[:, 10], 2.9), "left_knee_joint is 3.6 at line"),
        (add_offset(np.s_[:, 2], -0.2), "penetrates the ground by 0.20 m"),
        (add_offset(np.s_[60:, 0], 1), "the root jumps by 1 m at line 61"),
        (add_offset(np.s_[60, 19], 2), "waist_yaw_joint jumps by 2 rad"),
        (np.vstack([CARTWHEEL, CARTWHEEL]), "repeats after 4.2 of its 8.5 s"),
        (add_offset(np.s_[4, 12], np.nan), "line 5 has a value that is not finite"),
        (TEXT.replace("0.669", "oops", 1).encode(), "line 1: could not convert"),
        (b"#REF!" + TEXT[1:].encode(), "line 1: could not convert"),
        (TEXT.encode("utf-16"), "UTF-8"),
        (b"", "has 0 frames"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_csv_error_names_the_cause(convert, content, message):
    with pytest.raises(ConfigError, match=r"^clip\.csv: ") as raised:
        convert(content)
    assert message in str(raised.value)


def test_allow_disables_a_check_and_a_static_pose_is_no_repeat(convert):
    assert convert(add_offset(np.s_[:, 2], -0.2), allow="ground")
    assert convert(np.repeat(CARTWHEEL[:1], 90, axis=0))


def test_allowing_quaternion_order_keeps_the_other_checks(convert):
    wrong_order = add_offset(np.s_[:, 10], 2.9)[:, [0, 1, 2, 6, 3, 4, 5, *range(7, 36)]]
    with pytest.raises(ConfigError, match="left_knee_joint"):
        convert(wrong_order, allow="quaternion_order")


def test_csv_requires_fps_and_a_tracking_task(convert):
    with pytest.raises(ConfigError, match="needs its frame rate"):
        convert(CARTWHEEL, fps=None)
    with pytest.raises(ConfigError, match="tracks no motion"):
        convert(CARTWHEEL, task="Mjlab-Cartpole-Balance")


def test_conversion_is_cached(convert):
    convert(CARTWHEEL)
    os.utime(convert.output_path, (0, 0))
    convert(CARTWHEEL)
    assert convert.output_path.stat().st_mtime == 0


def test_npz_is_resampled_only_if_its_rate_differs(convert):
    motion = convert(CARTWHEEL)
    motion["joint_vel"] *= 1.01
    assert np.array_equal(convert(motion)["joint_vel"], motion["joint_vel"])
    slowed = convert(motion | {"fps": np.array([25])})
    assert np.allclose(slowed["joint_pos"][::2], motion["joint_pos"], atol=1e-5)


def test_invalid_npz_error_names_the_cause(convert):
    motion = convert(CARTWHEEL)
    reordered = motion["body_pos_w"][:, [0, *range(29, 0, -1)]]
    for content, message in (
        (
            {name: motion[name] for name in motion if name != "joint_vel"},
            "missing arrays: joint_vel",
        ),
        (motion | {"joint_pos": motion["joint_pos"][:, :23]}, r"shape \(211, 23\)"),
        (motion | {"body_pos_w": reordered}, "another simulator's order"),
        ({name: np.concatenate([rows] * 2) for name, rows in motion.items()}, "repeats after"),
    ):
        with pytest.raises(ConfigError, match=message):
            convert(content)
