"""Reduction of simulators that are nonlinear, stochastic or without inputs, and emulation across their parameters."""
