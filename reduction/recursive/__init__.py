"""Linear state-space models, as the Kalman filter takes them: their parts, likelihood and estimates."""
