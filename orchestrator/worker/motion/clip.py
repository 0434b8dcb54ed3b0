"""A motion as a sequence of poses."""

from dataclasses import dataclass, field

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial.transform import Rotation, Slerp

TO_WXYZ = [3, 0, 1, 2]
TO_XYZW = [1, 2, 3, 0]


@dataclass
class MotionClip:
    qpos: np.ndarray
    """One row per frame: the root position, the root quaternion as wxyz, the joint positions."""
    fps: float
    line_numbers: list[int] = field(default_factory=list)  # Of each frame, for a CSV.
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # The content of an npz.

    @property
    def joint_positions(self) -> np.ndarray:
        return self.qpos[:, 7:]

    @property
    def root_rotations(self) -> Rotation:
        return Rotation.from_quat(self.qpos[:, 3:7][:, TO_XYZW])

    def format_location(self, frame: int | np.integer) -> str:
        """Name `frame` for an error message."""
        return f"line {self.line_numbers[frame]}" if self.line_numbers else f"frame {frame}"

    def resample_qpos(self, rate: float) -> np.ndarray:
        """Interpolate `qpos` at `rate` frames per second."""
        times = np.arange(len(self.qpos)) / self.fps
        new_times = np.arange(0, times[-1] + 1e-9, 1 / rate).clip(max=times[-1])
        qpos = make_interp_spline(times, self.qpos, k=1)(new_times)
        qpos[:, 3:7] = Slerp(times, self.root_rotations)(new_times).as_quat()[:, TO_WXYZ]
        return qpos
