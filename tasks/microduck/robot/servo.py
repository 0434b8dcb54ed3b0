"""The Dynamixel XL330 as a DC motor on a sagging battery, with load-dependent friction.

The equations and constants are the "M6" model of Rhoban's BAM (Apache-2.0).
"""

from dataclasses import dataclass

import mujoco
import mujoco_warp as mjwarp
import torch
from mjlab.actuator.actuator import Actuator, ActuatorCfg, ActuatorCmd
from mjlab.entity import Entity
from mjlab.utils.spec import create_position_actuator
from torch import Tensor

from .runtime import FIRMWARE_GAIN, NOMINAL_VOLTAGE

_DUTY_PER_RADIAN = 0.5755  # At FIRMWARE_GAIN.
_MIN_VOLTAGE = 6.0
# A stiff friction constraint, so that a loaded joint does not creep.
_FRICTION_SOLREF = (-50_000.0, -200.0)
_FRICTION_SOLIMP = (0.99, 0.9999, 0.001, 0.5, 2.0)


@dataclass(frozen=True)
class ServoModel:
    """SI units. Each pair is (motor side, external side)."""

    torque_constant: float
    resistance: float
    armature: float
    viscous_damping: float
    coulomb_friction: float
    stribeck_friction: float
    load_friction: tuple[float, float]
    stribeck_load_friction: tuple[float, float]
    quadratic_load_friction: tuple[float, float]
    stribeck_speed: float
    stribeck_exponent: float
    current_limit: float
    """On the supply current."""

    @property
    def stiffness(self) -> float:
        return self.torque_constant / self.resistance * NOMINAL_VOLTAGE * _DUTY_PER_RADIAN

    @property
    def back_emf_damping(self) -> float:
        return self.torque_constant**2 / self.resistance


PLASTIC_GEARS = ServoModel(
    torque_constant=0.366013,
    resistance=2.81139,
    armature=0.00180774,
    viscous_damping=0.00535967,
    coulomb_friction=0.00477118,
    stribeck_friction=0.00467635,
    load_friction=(0.266786, 8.5e-6),
    stribeck_load_friction=(1.07e-5, 0.0807793),
    quadratic_load_friction=(0.00997247, 0.00490257),
    stribeck_speed=2.89037,
    stribeck_exponent=8.68326,
    current_limit=1e3,  # Never reached.
)
METAL_GEARS = ServoModel(
    torque_constant=0.353307,
    resistance=2.52383,
    armature=0.00166011,
    viscous_damping=0.00511494,
    coulomb_friction=0.00983576,
    stribeck_friction=0.00264097,
    load_friction=(0.1677, 0.157074),
    stribeck_load_friction=(0.228666, 0.0832088),
    quadratic_load_friction=(0.00539774, 0.00345682),
    stribeck_speed=0.182697,
    stribeck_exponent=6.12607,
    current_limit=1.0,
)


def get_servo_model(joint_name: str) -> ServoModel:
    """Return the model of the servo that drives `joint_name`."""
    has_metal_gears = joint_name.endswith(("hip_pitch", "knee", "neck_pitch"))
    return METAL_GEARS if has_metal_gears else PLASTIC_GEARS


@dataclass(kw_only=True)
class VoltageServoCfg(ActuatorCfg):
    """`armature`, `frictionloss` and `viscous_damping`, if set, override both servo models."""

    delay_min_lag: int = 3
    delay_max_lag: int = 6
    """The command delay in physics steps is drawn from this range for each episode."""

    def build(
        self, entity: Entity, target_ids: list[int], target_names: list[str]
    ) -> "VoltageServo":
        return VoltageServo(self, entity, target_ids, target_names)


class VoltageServo(Actuator[VoltageServoCfg]):
    """Drives MuJoCo position actuators that have the motor's gain at the nominal voltage.

    MuJoCo then integrates the back-EMF implicitly, and the ONNX metadata shows the true gains.
    `dof_frictionloss` must be expanded per env, which the `servos` event requests.
    """

    def edit_spec(self, spec: mujoco.MjSpec, target_names: list[str]) -> None:
        def override(value: float | None, default: float) -> float:
            return default if value is None else value

        for name in target_names:
            servo = get_servo_model(name)
            actuator = create_position_actuator(
                spec,
                name,
                stiffness=servo.stiffness,
                damping=servo.back_emf_damping,
                armature=override(self.cfg.armature, servo.armature),
                frictionloss=override(self.cfg.frictionloss, servo.coulomb_friction),
                viscous_damping=override(self.cfg.viscous_damping, servo.viscous_damping),
            )
            self._mjs_actuators.append(actuator)
            spec.joint(name).solref_friction = _FRICTION_SOLREF
            spec.joint(name).solimp_friction = _FRICTION_SOLIMP

    def initialize(
        self, mj_model: mujoco.MjModel, model: mjwarp.Model, data: mjwarp.Data, device: str
    ) -> None:
        super().initialize(mj_model, model, data, device)
        self._model = model
        self._data = data
        self.qpos_ids = self.entity.indexing.joint_q_adr[self.target_ids].long()
        self.dof_ids = self.entity.indexing.joint_v_adr[self.target_ids].long()
        self._load_constants(mj_model, device)

        shape = (data.nworld, len(self.target_names))
        self.battery_voltage = torch.full((data.nworld, 1), NOMINAL_VOLTAGE, device=device)
        self.voltage_sag = torch.zeros_like(self.battery_voltage)
        """Volts lost per N m of the servos' summed torque."""
        self.firmware_gain = torch.full_like(self.battery_voltage, FIRMWARE_GAIN)
        self.friction_scale = torch.ones(shape, device=device)
        self.torque = torch.zeros(shape, device=device)
        """Motor torque of the last physics step."""
        self.external_torque = torch.zeros(shape, device=device)
        self._pending_torque = torch.zeros(shape, device=device)
        self._friction = torch.zeros(shape, device=device)
        self._velocity = torch.zeros(shape, device=device)
        self._targets = torch.zeros((self.cfg.delay_max_lag + 1, *shape), device=device)
        """Newest first."""
        self._lag = torch.full((1, data.nworld, 1), self.cfg.delay_max_lag, device=device)

    def _load_constants(self, mj_model: mujoco.MjModel, device: str) -> None:
        servos = [get_servo_model(name) for name in self.target_names]

        def stack(attribute: str) -> Tensor:
            """Return [servos], or [2, servos] for a pair."""
            values = [getattr(servo, attribute) for servo in servos]
            return torch.tensor(values, device=device).t().contiguous()

        self._torque_constant = stack("torque_constant")
        self._current_limit_term = 4 * stack("resistance") * stack("current_limit")
        self._stiffness = stack("stiffness")
        self._back_emf_damping = stack("back_emf_damping")
        self._stribeck_friction = stack("stribeck_friction")
        self._stribeck_speed = stack("stribeck_speed")
        self._stribeck_exponent = stack("stribeck_exponent")
        self._motor_load, self._external_load = stack("load_friction")
        self._motor_stribeck, self._external_stribeck = stack("stribeck_load_friction")
        self._motor_quadratic, self._external_quadratic = stack("quadratic_load_friction")
        dofs = self.dof_ids.tolist()
        self._coulomb_friction = self._stiffness.new_tensor(mj_model.dof_frictionloss[dofs])
        impedance = _FRICTION_SOLIMP[0]
        inertia = impedance / (1 - impedance) / mj_model.dof_invweight0[dofs]
        self._friction_constraint_inertia = self._stiffness.new_tensor(inertia)

    def _init_delay_buffer(self, num_envs: int, device: str) -> None:
        """Disabled: mjlab's buffer advances in every env whenever one env resets."""

    def get_command(self, data: object) -> ActuatorCmd:
        target = self.entity.data.joint_pos_target.index_select(1, self.target_ids)
        return ActuatorCmd(
            position_target=target,
            velocity_target=target,  # Unused, like effort_target.
            effort_target=target,
            pos=self._data.qpos.index_select(1, self.qpos_ids),
            vel=self._data.qvel.index_select(1, self.dof_ids),
        )

    def compute(self, cmd: ActuatorCmd) -> Tensor:
        """Return the control. Idempotent, since mjlab calls it again after a reset."""
        self._targets[0] = cmd.position_target
        target = self._targets.take_along_dim(self._lag, dim=0)[0]
        load = self.torque.abs()
        voltage = self.battery_voltage - self.voltage_sag * load.sum(1, keepdim=True)
        voltage = voltage.clamp(min=_MIN_VOLTAGE)
        duty = (target - cmd.pos) * (self.firmware_gain * (_DUTY_PER_RADIAN / FIRMWARE_GAIN))

        # The supply current is duty * winding current, so its limit is a quadratic in the duty.
        back_emf = self._torque_constant * cmd.vel
        root = torch.addcmul(back_emf.square(), voltage, self._current_limit_term).sqrt()
        drive = (duty * voltage).clamp((back_emf - root) / 2, (back_emf + root) / 2)
        error = drive.clamp(-voltage, voltage) / (NOMINAL_VOLTAGE * _DUTY_PER_RADIAN)

        torch.sub(
            self._stiffness * error, self._back_emf_damping * cmd.vel, out=self._pending_torque
        )
        torch.mul(self._compute_friction(cmd.vel, load), self.friction_scale, out=self._friction)
        self._model.dof_frictionloss.index_copy_(1, self.dof_ids, self._friction)
        self._velocity.copy_(cmd.vel)
        return cmd.pos + error

    def _compute_friction(self, velocity: Tensor, load: Tensor) -> Tensor:
        motor = self.torque
        external = self.external_torque
        speed_ratio = (velocity.abs() / self._stribeck_speed).clamp(1e-2, 1.6)  # Avoids denormals.
        stribeck_factor = torch.exp(-(speed_ratio.log() * self._stribeck_exponent).exp())
        quadratic = torch.where(
            load > external.abs(),
            self._external_quadratic * external.square(),
            self._motor_quadratic * motor.square(),
        )
        stribeck = (self._external_stribeck * external - self._motor_stribeck * motor).abs()
        sliding = (self._external_load * external - self._motor_load * motor).abs()
        sticking = self._stribeck_friction + stribeck + quadratic
        return torch.addcmul(self._coulomb_friction + sliding, stribeck_factor, sticking)

    def update(self, dt: float) -> None:
        """Record the torques of the physics step that has just run."""
        data = self._data
        # The solver's rows are not exposed, so the friction force is recomputed from its law.
        acceleration = data.qacc.index_select(1, self.dof_ids)
        slip = torch.add(acceleration, self._velocity, alpha=-_FRICTION_SOLREF[1])
        friction = (self._friction_constraint_inertia * slip).clamp(-self._friction, self._friction)
        total = (data.qfrc_constraint - data.qfrc_bias).index_select(1, self.dof_ids)
        torch.add(total, friction, out=self.external_torque)
        self.torque.copy_(self._pending_torque)
        self._targets.copy_(self._targets.roll(1, dims=0))

    def start_episode(self, mask: Tensor, pose: Tensor) -> None:
        """In the envs of `mask` [envs, 1], draw a delay and hold `pose` until a target arrives."""
        self.torque.masked_fill_(mask, 0.0)
        self.external_torque.masked_fill_(mask, 0.0)
        torch.where(mask, pose, self._targets, out=self._targets)
        lag = torch.randint_like(self._lag, self.cfg.delay_min_lag, self.cfg.delay_max_lag + 1)
        torch.where(mask, lag, self._lag, out=self._lag)
