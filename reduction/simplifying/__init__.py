"""Simplification of a detailed model's equations, which keeps the meaning of what is left."""
