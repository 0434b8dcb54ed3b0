"""What the robot's onboard software does around a policy, from Pollen Robotics' `microduck`."""

NOMINAL_VOLTAGE = 7.4
"""Actions are multiplied by NOMINAL_VOLTAGE / battery voltage."""

TARGET_FILTER = (0.7,) * 5 + (0.5,) * 4 + (0.7,) * 5
"""Weight of the new value in each joint target's low-pass filter, in servo order."""
TWIST_FILTER = 0.2
"""The same for a gait's twist command."""
THROTTLE_RATE_LIMIT = 1.0
"""Largest change of the throttle per second, on rollers."""

WALK_SCALE = 0.9
ROLLER_SCALE = 0.8

FIRMWARE_GAIN = 200.0
STAND_FIRMWARE_GAIN = 160.0
"""Used in the `stand` slot, and by one-shot skills and SitStand's rise while it is loaded."""

PICK_PERIOD = 4.0
"""Seconds."""
PICK_END_PHASE = 0.7
"""The gait takes over from GroundPick at this phase."""

ONNX_METADATA = {"layout": "legacy", "mouth": "robot"}
"""Declares 61 inputs and 14 outputs, with the mouth driven by the runtime."""
