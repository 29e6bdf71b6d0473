"""Proportional-integral-plus control: `pip_control`."""
