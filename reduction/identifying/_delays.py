"""First guesses of an input's delay, from all lags at once."""

import numpy as np

from ._signals import Signals

_LONGEST = 0.8  # of the record
_MOST_POINTS = 2**18


def likely_delays(signals: Signals, output: np.ndarray, position: int) -> list[int]:
    """In steps: where a rough impulse response rises and peaks, and where one store fits best."""
    u, y, spacing = _on_a_grid(signals, output, position)
    lags = max(int(_LONGEST * min(signals.duration / spacing, len(u))), 1)
    size = 2 << (len(u) - 1).bit_length()
    inputs, outputs = np.fft.rfft(u, size), np.fft.rfft(y, size)
    power, cross = np.abs(inputs) ** 2, outputs * inputs.conj()
    # Deconvolution, damped at the frequencies that the input leaves out.
    response = np.abs(np.fft.irfft(cross / (power + (power.mean() or 1.0)))[:lags])
    guesses = [int(response.argmax()), int(np.diff(response, prepend=0).argmax())]
    lag, best = np.exp(2j * np.pi * np.fft.rfftfreq(size)), (0.0, 0)
    for time_constant in np.geomspace(0.5, 1 + 2 * signals.memory / spacing, 5):
        store = 1 / (1 - np.exp(-1 / time_constant) * lag)
        match = np.abs(np.fft.irfft(cross * store)[:lags]) / (np.sqrt(power @ np.abs(store) ** 2) or 1.0)
        best = max(best, (match.max(), int(match.argmax())))
    return sorted({round(guess * spacing) for guess in (*guesses, best[1])})


def _on_a_grid(signals: Signals, output: np.ndarray, position: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Both signals centred and evenly spaced, with 0 where the output is missing, and that spacing."""
    u, y, spacing = signals.u[position], output - np.nanmean(output), 1.0
    if signals.clock is not None:
        times = signals.times + np.repeat(
            np.cumsum(np.r_[0, signals.times[signals.ends[:-1] - 1] + 1]), signals.ends - signals.starts
        )
        spacing = max(1.0, times[-1] / _MOST_POINTS)
        grid, seen = np.arange(0, times[-1] + spacing / 2, spacing), ~np.isnan(y)
        u, y = u[np.searchsorted(times, grid + 1e-6, "right") - 1], np.interp(grid, times[seen], y[seen])
    if signals.stimulus:
        # A step has no spectrum once centred, so changes are compared.
        known = np.flatnonzero(~np.isnan(y))
        return (
            np.diff(u, prepend=0),
            np.diff(np.interp(np.arange(len(y)), known, y[known]), prepend=y[known[0]]),
            spacing,
        )
    head = max(signals.head, _MOST_POINTS)
    return (u - u.mean())[:head], np.nan_to_num(y[:head]), spacing
