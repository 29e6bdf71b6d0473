"""Scoring models against one another: `compare`."""
