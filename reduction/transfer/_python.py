"""Transfer functions as Python source."""

from collections.abc import Sequence
from pprint import pformat
from typing import Any

import numpy as np

from ...core._python import filled, module, source_of
from ...core._summary import initial_name
from ._conversion import chain_of
from ._dynamics import Dynamics
from ._function import TransferFunction
from ._sampling import Reading

_DISCRETE = """
def respond(times, u, poles, numerator, delay, centre):
    ~From rest. Coefficient k of m multiplies z**(k + 1 - m) * (1 - centre/z)**k, with at most a factor for each pole.

    Unlike two polynomials in 1/z, this keeps the digits of slow poles.
    ~
    from scipy.signal import lfilter

    total = np.zeros(len(u))
    for k, coefficient in enumerate(numerator):
        x = np.append(np.zeros(delay + len(numerator) - 1 - k), u)[: len(u)]
        for j, pole in enumerate(poles):
            x = lfilter([1, -centre] if j < k else [1], [1, -pole], x)
        total += coefficient * x.real
    return total
"""
_CONTINUOUS = """
def respond(times, u, poles, weights, delay, linear):
    ~From rest: the sum of weights[k]*x[k], where x[0] is u, delayed, and x[k] = x[k - 1]/(s - poles[k - 1]).~
    from functools import cache

    from scipy.linalg import expm

    generator = np.diag([0, 0, *poles]) + np.eye(len(poles) + 2, k=-1)  # the input's slope comes first
    slopes = np.append(np.diff(u) / np.diff(times), 0) * linear
    move = cache(lambda step: expm(generator * step))
    states, x = [], np.zeros(len(generator), complex)
    for step, slope, level in zip(np.diff(times, prepend=times[0]), slopes, u):
        x = move(step) @ x
        x[:2] = slope, level
        states.append(x)
    rows = np.searchsorted(times, times - delay + 1e-9 * np.diff(times).min(initial=1), "right") - 1
    since = (times - delay - times[rows]).clip(0)
    return np.array([(move(s) @ states[row])[1:] @ weights if row >= 0 else 0 for row, s in zip(rows, since)]).real
"""
_MEANS = """
def respond_in_means(times, u, **path):
    ~The response to a running total, differenced, is the mean response over each period.~
    edges = np.append(times, 2 * times[-1] - times[-2])
    total = np.append(0, np.cumsum(u * np.diff(edges)))
    return np.diff(respond(edges, total, **{{**path, "linear": True}})) / np.diff(edges)
"""
_EFFECTIVE = {
    False: """
    drivers.update(effective_input(times, drivers))
""",
    True: """
    # A held input fills the stores over its row, so they are read at the row's end.
    ends = times + (1 - 1e-9) * np.diff(times, append=2 * times[-1] - times[-2])
    ends[:-1] = np.minimum(ends[:-1], np.nextafter(times[1:], -np.inf))
    both = effective_input(np.column_stack([times, ends]).ravel(), {{k: u.repeat(2) for k, u in drivers.items()}})
    drivers.update({{name: values[1::2] for name, values in both.items()}})
""",
}
_OPENING = """
def simulate(times, drivers, initial=None):
    ~A dict of arrays. `drivers` has each input's value at each of the rising `times`{spacing}.

    A run starts in equilibrium at the operating point, unless `initial` or START has an output's first value.
    ~
    times, initial = np.asarray(times, float), {{**START, **(initial or {{}})}}
    drivers = {{name: np.asarray(drivers[name], float) for name in INPUTS}}
"""
_CLOSING = """
    outputs = {{}}
    for output, paths in PATHS.items():
        y = sum({respond}(times, drivers[name] - POINT[name], **path) for name, path in paths.items()) + POINT[output]
        if output in initial:
            left = 1 - {respond}(times, np.ones(len(times)), **SETTLING[output])
            y += (initial[output] - y[0]) * left / left[0]
        outputs[output] = y
    return outputs
"""


def module_of(rows: Sequence[TransferFunction]) -> str:
    parts = rows[0].parts
    reading, nonlinearity, dt = parts.reading, parts.nonlinearity, parts.dynamics.dt
    constants = {
        "INPUTS": list(parts.inputs),
        "POINT": {name: float(level) for row in rows for name, level in row.operating_point.items()},
        "START": {name: level for row in rows for name, level in row.usual_start.items()},
        "PATHS": {
            row.parts.output: {name: _path(row.parts.dynamics, k, reading) for k, name in enumerate(parts.channels)}
            for row in rows
        },
        "SETTLING": {row.parts.output: _settling(row.parts.dynamics, reading) for row in rows},
    }
    source = ["\n".join(f"{key} = {pformat(value, width=110, sort_dicts=False)}" for key, value in constants.items())]
    effective, means = "", reading.sampling == "mean"
    if nonlinearity:
        structure, values = nonlinearity.structure, nonlinearity.values
        initial = {state: values.get(initial_name(state), 0.0) for state in structure.states}
        parameters = {name: values[name] for name in structure.parameters}
        source += source_of(structure, parameters, initial, reading.interpolation, name="effective_input")
        effective = _EFFECTIVE[bool(nonlinearity.stores) and reading.interpolation == "hold"]
    blanks = {"spacing": f", {dt:g} apart" if dt else "", "respond": "respond_in_means" if means else "respond"}
    runs = [_DISCRETE if dt else _CONTINUOUS, *[_MEANS] * means, _OPENING + effective + _CLOSING]
    description = [line for row in rows for line in (row._heading(), *row._equations().lines)]
    return module(description, [*source, *(filled(run, blanks) for run in runs)])


def _path(dynamics: Dynamics, position: int, reading: Reading) -> dict[str, Any]:
    if dynamics.dt is not None:
        return {
            "poles": _listed(dynamics.roots + dynamics.centre),
            "numerator": _listed(dynamics.b[position]),
            "delay": int(dynamics.delays[position]),
            "centre": dynamics.centre,
        }
    rates, weights, direct, delay = chain_of(dynamics, position)
    linear = reading.interpolation == "linear"
    return {"poles": _listed(rates), "weights": _listed([direct, *weights]), "delay": float(delay), "linear": linear}


def _settling(dynamics: Dynamics, reading: Reading) -> dict[str, Any]:
    """With no pole, only the first row departs."""
    unit = dynamics.of_unit_gain()
    return _path(unit, 0, reading) | ({} if dynamics.n else {"delay": 1 if dynamics.dt else 1e-6})


def _listed(values: Any) -> list[complex]:
    return [value if value.imag else value.real for value in np.asarray(values, complex).tolist()]
