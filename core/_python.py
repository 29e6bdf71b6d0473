"""A model's equations as Python source. Users' names appear only in strings, comments and checked identifiers."""

import keyword
import re
from collections.abc import Container, Iterable, Mapping

import pandas as pd

from ._display import printable
from ._expression import EXTREMA, LAG, PI, TIME, Call, Expr, combine, delays_in, names_in
from ._formula import to_text
from ._python_solver import SOLVER_SOURCE, find_guards
from ._records import Origin, numbered_name
from ._structure import DIFFERENCE, ODE, STATIC, Structure
from ._units import plain_name
lazy from ._ode import Model

_NUMPY = ("cos", "exp", "log", "log10", "sin", "tan", "tanh")
_RESERVED = {"np", "pi", "past", "power", "states", "drivers", "parameters", *EXTREMA, "abs", *keyword.kwlist}

_POWER = """
def power(base, exponent):
    # A store that has just run dry has no outflow.
    return np.float64(base) ** exponent if base >= 0 or exponent % 1 == 0 else 0.0
"""
_OPENING = """
def {name}(times, drivers=None, initial=None, parameters=None):
    ~A dict of arrays. `drivers` has each driver's value at each of the rising `times`{clock}.~
    times, parameters = np.asarray(times, float){shift}, {{**PARAMETERS, **(parameters or {{}})}}
    series = {{name: np.asarray(drivers[name], float) for name in DRIVERS}}
    path = [np.array([{{**INITIAL, **(initial or {{}})}}[name] for name in STATES], float)]
"""
_FROM_ORIGIN = """
    added = int(times[0] > 0)  # INITIAL applies at the origin, where each driver has its first value
    times, series = np.r_[[0.0] * added, times], {{name: np.r_[own[:added], own] for name, own in series.items()}}
"""
_DRIVERS = {
    "linear": """
    def driven(t):
        return [np.interp(t, times, values) for values in series.values()]
""",
    "hold": """
    def driven(t):
        return [values[max(np.searchsorted(times, t, "right") - 1, 0)] for values in series.values()]
""",
}
_PAST = {
    ODE: """
    from bisect import bisect_left

    ends, interpolants, delays = [], [], [delay for delay in list_delays(parameters) if delay > 0]

    def past(t, delay):
        t = max(t - delay, times[0])
        states = interpolants[min(bisect_left(ends, t), len(ends) - 1)](t) if ends else path[0]
        return dict(zip(["t", *STATES, *DRIVERS], [t, *states, *driven(t)]))

    def accept_step(start, end, interpolant):
        # A step that spans several delayed ones must not miss a pulse among them.
        for delay in delays:
            if len(spanned := ends[bisect_left(ends, start - delay) : bisect_left(ends, end - delay)]) > 1:
                seen = np.array([[*past(t, delay).values()] for t in (start, (start + end) / 2, end)])
                between = np.array([[*past(t, 0).values()] for t in spanned])
                margin = 0.2 * np.ptp(seen, axis=0) + 1e-9 * np.abs(between).max(axis=0)
                if np.any((between < seen.min(axis=0) - margin) | (between > seen.max(axis=0) + margin)):
                    return False
        ends.append(end)
        interpolants.append(interpolant)
        return True
""",
    DIFFERENCE: """
    clock, history = [times[0]], [[times[0], *path[0], *driven(times[0])]]

    def past(t, delay):
        step = np.interp(t, clock, range(len(clock))) - delay
        values = [np.interp(step, range(len(clock)), column) for column in zip(*history)]
        return dict(zip(["t", *STATES, *DRIVERS], values))
""",
}
# Each row is a run of its own, because drivers have a kink or a jump there.
_STEPS = {
    (ODE, False): """
    solver = Solver(path[0])
    for start, end in zip(times, times[1:]):
        path.append(solver.solve(lambda t, x: (t, x, driven({now}), parameters), start, end, path[-1]))
""",
    (ODE, True): """
    solver = Solver(path[0], accept_step)
    for start, end in zip(times, times[1:]):
        # No run is longer than a delay, so the past is always known.
        edges, states = np.linspace(start, end, 2 + int((end - start) / min(delays, default=np.inf))), path[-1]
        for first, last in zip(edges, edges[1:]):
            states = solver.solve(lambda t, x: (t, x, driven({now}), parameters, past), first, last, states)
        path.append(states)
""",
    (DIFFERENCE, False): """
    for start, end in zip(times, times[1:]):
        states = path[-1]
        for t in np.linspace(start, end, max(round((end - start) / {step}), 1), endpoint=False):
            states = next_values(t, states, driven(t), parameters)
        path.append(states)
""",
    (DIFFERENCE, True): """
    for start, end in zip(times, times[1:]):
        states, edges = path[-1], np.linspace(start, end, 1 + max(round((end - start) / {step}), 1))
        for t, later in zip(edges, edges[1:]):
            states = next_values(t, states, driven(t), parameters, past)
            clock.append(later)
            history.append([later, *states, *driven(later)])
        path.append(states)
""",
}
_CLOSING = """
    rows = [[*x, *observations(t, x, driven(t), parameters{past})] for t, x in zip(times, path)]
    return dict(zip(STATES + OBSERVATIONS, np.array(rows{own_rows}, float).T))
"""
_STATIC = """
def {name}(drivers, parameters=None, times=0.0):
    ~A dict of arrays. `drivers` has each input's values.~
    times, *columns = np.broadcast_arrays(np.atleast_1d(times){shift}, *(drivers[name] for name in DRIVERS))
    parameters = {{**PARAMETERS, **(parameters or {{}})}}
    rows = [observations(t, [], row, parameters) for t, *row in np.column_stack([times, *columns]).astype(float)]
    return dict(zip(OBSERVATIONS, np.array(rows, float).T))
"""


def module_of(model: Model) -> str:
    if model.fit:
        model.fit.check_shared(model.parameters)
    source = source_of(
        model.structure,
        model.parameters,
        model.initial,
        model.interpolation,
        model.origin,
        starts_at_origin=model._starts_at_origin,
    )
    return module([*model._heading().splitlines(), *model.structure.lines], source)


def module(description: Iterable[str], parts: Iterable[str]) -> str:
    comments = "\n".join(f"# {printable(line)}" for text in description for line in text.splitlines())
    opening = f'"""A model exported by dynsift. It needs only numpy and scipy."""\n\nimport numpy as np\n\n{comments}'
    return "\n\n\n".join(part.strip("\n") for part in (opening, *parts)) + "\n"


def filled(template: str, blanks: Mapping[str, object]) -> str:
    """In a template, ~ stands for the quotes of a docstring."""
    return template.replace("~", '"""').format(**blanks)


def source_of(
    structure: Structure,
    parameters: Mapping[str, float],
    initial: Mapping[str, float],
    interpolation: str,
    origin: Origin | None = None,
    name: str = "simulate",
    starts_at_origin: bool = False,
) -> list[str]:
    """Constants and functions, of which the last has this name."""
    writer, kind, delayed = _Writer(structure), structure.kind, structure.delayed
    constants = {
        "STATES": list(structure.states),
        "DRIVERS": list(structure.inputs),
        "OBSERVATIONS": list(structure.observations),
        "PARAMETERS": {structure.labels[path]: value for path, value in parameters.items()},
        "INITIAL": dict(initial),
    }
    parts = [writer.function("rates" if kind == ODE else "next_values", structure.balances)] * (kind != STATIC)
    parts.append(writer.function("observations", structure.observations))
    if kind == ODE:
        guards = find_guards(structure)
        constants["GUARD_KINDS"] = [guard_kind for _, guard_kind in guards]
        parts.append(writer.function("guards", {str(index): guard for index, (guard, _) in enumerate(guards)}))
        parts += [*[writer.write_delay_function()] * delayed, SOLVER_SOURCE]
    timed, dated = TIME in structure.names or starts_at_origin, isinstance(origin, pd.Timestamp)
    blanks = {
        "name": name,
        "shift": f" - {origin!r}" if timed and origin and not dated else "",
        "clock": f",\n    which are days since {origin}" if timed and dated else "",
        "now": "start" if interpolation == "hold" else "t",
        "step": repr(structure.dt) if structure.dt else "np.diff(times).min()",
        "past": ", past" * delayed,
        "own_rows": "[added:]" * starts_at_origin,
    }
    if kind == STATIC:
        runs = [_STATIC]
    else:
        steps = [_OPENING, _FROM_ORIGIN * starts_at_origin, _DRIVERS[interpolation]]
        steps += [_PAST[kind] * delayed, _STEPS[kind, delayed], _CLOSING]
        runs = ["".join(steps)]
    return [
        "\n".join(f"{key} = {value!r}" for key, value in constants.items()),
        *[_POWER] * writer.uses_power,
        *parts,
        *(filled(run, blanks) for run in runs),
    ]


class _Writer:
    def __init__(self, structure: Structure) -> None:
        self._structure, self.uses_power = structure, False
        self._names = {TIME: TIME}
        for name in (*structure.states, *structure.inputs, *structure.parameters, *structure.flows):
            # Python takes letters that look alike for the same, so identifiers keep to ASCII.
            stem = re.sub(r"[^A-Za-z0-9]+", "_", plain_name(structure.labels.get(name, name))).strip("_")
            stem = stem if stem.isidentifier() else f"x{stem}"
            self._names[name] = numbered_name(stem, {*_RESERVED, *self._names.values()})

    def function(self, name: str, formulas: Mapping[str, Expr]) -> str:
        structure, used = self._structure, set(names_in(formulas.values()))
        for flow in reversed(list(structure.flows)):
            used |= set(names_in([structure.flows[flow]])) if flow in used else set()
        lines = [
            f"[{', '.join(map(self._names.__getitem__, names))}] = {source}"
            for source, names in (("states", structure.states), ("drivers", structure.inputs))
            if used & set(names)
        ]
        lines += self._parameters(used)
        lines += [f"{self._names[flow]} = {self._text(f)}" for flow, f in structure.flows.items() if flow in used]
        values = "".join(f"\n        {self._text(formula)}," for formula in formulas.values())
        lines.append(f"return [{values}\n    ]" if values else "return []")
        return "\n    ".join([f"def {name}(t, states, drivers, parameters{', past' * structure.delayed}):", *lines])

    def write_delay_function(self) -> str:
        delays = list(dict.fromkeys(call.args[1] for call in delays_in(self._structure.formulas)))
        result = f"return [{', '.join(map(self._text, delays))}]"
        return "\n    ".join(["def list_delays(parameters):", *self._parameters(names_in(delays)), result])

    def _parameters(self, used: Container[str]) -> list[str]:
        labels = self._structure.labels
        return [f"{self._names[path]} = parameters[{labels[path]!r}]" for path in labels if path in used]

    def _text(self, expr: Expr) -> str:
        pasts: dict[str, str] = {}
        text = to_text(self._renamed(expr, 0.0, pasts))
        return re.sub(r"\b_\d+\b", lambda found: pasts[found[0]], text)

    def _renamed(self, expr: Expr, delay: Expr, pasts: dict[str, str]) -> Expr:
        """A formula of the past is that formula of past states, drivers and time. Each stands as a key of `pasts`."""
        structure = self._structure
        if isinstance(expr, float):
            return expr
        if isinstance(expr, str):
            if delay == 0.0 or expr in structure.parameters:
                return self._names[expr]
            if expr in structure.flows:
                return self._renamed(structure.flattened({expr: expr})[expr], delay, pasts)
            pasts[key := f"_{len(pasts)}"] = f"past(t, {self._text(delay)})[{expr!r}]"
            return key
        if expr.op == LAG:
            return self._renamed(expr.args[0], combine("+", [delay, expr.args[1]]), pasts)
        op, args = expr.op, tuple(self._renamed(arg, delay, pasts) for arg in expr.args)
        whole = op == "**" and isinstance(args[1], float) and args[1].is_integer() and names_in(args[:1])
        if op in ("**", "sqrt") and not whole:
            self.uses_power = True
            return Call("power", (*args, 0.5)[:2])
        if op == PI:
            return "np.pi"
        return combine(op, args) if op in EXTREMA else Call(f"np.{op}" if op in _NUMPY else op, args)
