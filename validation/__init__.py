"""Comparison, ensembles, sensitivity and tipping points."""
