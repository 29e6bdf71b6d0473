"""Forecasts, data assimilation and gap filling."""
