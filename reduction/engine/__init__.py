"""The compiled kernels that simulate, fit, filter and control linear models."""

MAX_POLES = 10_000
MAX_STATES = 100  # of a Kalman filter
