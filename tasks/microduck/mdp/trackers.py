"""The tracker that every skill has."""

from mjlab.envs import ManagerBasedRlEnv

from .robot_state import RobotState, Tracker
from .shaping import wrap_angle


class MotionTracker(Tracker):
    """Finite differences and moving averages over the last control steps."""

    def __init__(self, env: ManagerBasedRlEnv) -> None:
        super().__init__(env)
        self.air_time = self.create_buffer(2)
        """Seconds since each foot last touched the terrain."""
        self.head_bias = self.create_buffer(4)
        """Head error averaged over about 0.5 s, since the heavy head has to bob in a gait."""
        self.torque_change = self.create_buffer(14)
        self.vertical_acceleration = self.create_buffer()
        self.heading_rate = self.create_buffer()
        """About the world's vertical, unlike the gyro's yaw rate."""
        self._torque = self.create_buffer(14)
        self._vertical_speed = self.create_buffer()
        self._yaw = self.create_buffer()

    def update(self, state: RobotState) -> None:
        dt = self.env.step_dt
        self.air_time.add_(dt).masked_fill_(state.foot_contacts, 0.0)
        self.head_bias.lerp_(state.head_error, dt / 0.5)
        self.torque_change.copy_(state.servo.torque - self._torque)
        self.vertical_acceleration.copy_((state.velocity[:, 2] - self._vertical_speed) / dt)
        self.heading_rate.copy_(wrap_angle(state.yaw_from_start - self._yaw) / dt)
        self._torque.copy_(state.servo.torque)
        self._vertical_speed.copy_(state.velocity[:, 2])
        self._yaw.copy_(state.yaw_from_start)
