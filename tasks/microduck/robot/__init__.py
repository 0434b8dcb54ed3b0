"""The production MicroDuck of Pollen Robotics: masses, joints, shapes and servos."""
