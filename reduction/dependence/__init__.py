"""State-dependent parameters: `state_dependence`."""
