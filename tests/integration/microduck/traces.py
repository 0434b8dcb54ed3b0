"""Constructed episodes: one that does each skill well, for tests to corrupt in one way each."""

import numpy as np
from integration.microduck.constants import HOME, SIT


class Episode(dict):
    """One robot standing still at a heading of 3 rad, so that turning left wraps the yaw."""

    def __init__(self, seconds):
        self.time = np.arange(1, round(seconds * 50) + 1) * 0.02
        still = {
            **{"xy": [5.0, 5.0], "height": 0.115, "yaw": 3.0, "tilt": 0.0, "joints": HOME},
            **{"gravity": [0, 0, -1.0], "velocity": [0, 0, 0.0], "angular_velocity": [0, 0, 0.0]},
            **{"foot_contacts": [True, True], "head_contact": False, "body_contact": False},
            **{"wheel_speed": 0.0, "skate_gap": 0.08, "crown_contact": False},
            **{
                "mouth_height": 0.22,
                "sin_beak_pitch": 0.0,
                "head_force": 0.0,
                "sole_tilt": [0, 0.0],
            },
            **{"ball_velocity": [0, 0.0], "ball_on_body": False, "head_error": [0.0] * 4},
        }
        super().__init__({key: np.array([value] * len(self.time)) for key, value in still.items()})

    def set(self, start=0, end=np.inf, **values):
        for name, value in values.items():
            self[name][(self.time > start + 1e-6) & (self.time <= end + 1e-6)] = value
        return self

    def interpolate(self, name, times, values):
        self[name] = np.interp(self.time, times, values)
        return self

    def move(self, speed, start=0, end=np.inf, degrees_left=0):
        self.set(start, end, velocity=[*make_vector(speed, degrees_left), 0], wheel_speed=speed)
        self["xy"] = 5 + self["velocity"][:, :2].cumsum(0) * 0.02
        return self

    def turn(self, radians, seconds):
        self["yaw"] = (np.interp(self.time, [0, seconds], [3, 3 + radians]) + np.pi) % (2 * np.pi)
        self["yaw"] -= np.pi
        return self

    def step(self, start=0):
        """Left up, both down, right up, both down, each for 0.1 s."""
        beat = np.where(self.time > start, np.arange(len(self.time)) // 5 % 4, 1)
        self["foot_contacts"] = np.stack((beat != 0, beat != 2), axis=1)
        return self

    def lie(self, start, end=np.inf):
        return self.set(start, end, tilt=90, height=0.045, body_contact=True, foot_contacts=False)


def make_vector(speed, degrees_left=0):
    angle = 3 + np.radians(degrees_left)
    return [speed * np.cos(angle), speed * np.sin(angle)]


def make_swizzle_episode(speed):
    episode = Episode(10).move(speed)
    episode["skate_gap"] += 0.01 * np.sin(episode.time * 4)
    return episode


def make_sit_episode(seconds=2):
    times = [4, 4 + seconds, 8, 8 + seconds]
    episode = Episode(12).interpolate("height", times, [0.115, 0.06, 0.06, 0.115])
    episode["velocity"][:, 2] = np.gradient(episode["height"], 0.02)
    return episode.set(6, 8, joints=SIT, body_contact=True)


def make_pick_episode():
    times = [0, 1.1, 1.6, 2.6, 4, 5.1, 5.6, 6.6]
    episode = Episode(8).interpolate("mouth_height", times, [0.22, 0.012, 0.012, 0.22] * 2)
    return episode.interpolate("sin_beak_pitch", times, [0, 1, 1, 0] * 2)


def make_kick_episode():
    """The ball skids off faster than it then rolls."""
    episode = (
        Episode(4)
        .set(0.2, 0.7, foot_contacts=[True, False])
        .set(0.5, ball_velocity=make_vector(0.5))
    )
    return episode.set(0.5, 0.54, ball_velocity=make_vector(0.83))


def make_roll_episode():
    episode = Episode(5).lie(0.6, 2.5).set(0.5, 2.6, angular_velocity=[0, 3, 0])
    return episode.set(1.1, 1.4, crown_contact=True, head_contact=True)


def make_recovery_episode():
    return Episode(13).lie(0, 3).move(0.25, start=8).step(start=8)


WALKING = {
    "forward": lambda: Episode(10).move(0.25).step(),
    "push": lambda: Episode(10).move(0.25, 5).step(5),
    "head": lambda: Episode(10).set(0, 0.5, head_error=0.6).set(5, 5.5, head_error=-0.6),
    "backward": lambda: Episode(10).move(-0.17).step(),
    "left": lambda: Episode(10).move(0.13, degrees_left=90).step(),
    "right": lambda: Episode(10).move(0.13, degrees_left=-90).step(),
    "slow": lambda: Episode(10).move(0.17).step(),
    "turn left": lambda: Episode(10).turn(7, 10).step(),
    "turn right": lambda: Episode(10).turn(-7, 10).step(),
    "still": lambda: Episode(10),
}
GOOD = {
    "Velocity": WALKING,
    "VelStand": WALKING | dict.fromkeys(("face down", "face up"), make_recovery_episode),
    "Rollers": {
        "push": lambda: Episode(10).move(0.3).step(),
        "brake": lambda: Episode(8).move(0.3, end=6.5),
    },
    "Swizzle": {
        "forward": lambda: make_swizzle_episode(0.2),
        "backward": lambda: make_swizzle_episode(-0.1),
        "turn left": lambda: Episode(8).turn(1.5, 4),
        "turn right": lambda: Episode(8).turn(-1.5, 4),
    },
    "StandUp": dict.fromkeys(
        ("seated", "face down", "face up"),
        lambda: Episode(6).lie(0, 2).set(1, 2, angular_velocity=[0, 4, 0]),
    ),
    "SitStand": {"stand, sit, stand": make_sit_episode},
    "GroundPick": {"one cycle": make_pick_episode},
    "BallKick": {"kick": make_kick_episode},
    "Roulade": {"from standing": make_roll_episode},
}
