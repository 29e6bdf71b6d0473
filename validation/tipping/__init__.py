"""Equilibria, folds and hysteresis: `equilibria` and `tipping`."""
