"""Time-variable parameters: `track`."""
