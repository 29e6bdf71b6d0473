"""The source of the ODE solver in an exported module: scipy's LSODA, under the engine's guards and relative control.

See `engine/_guards.py` for why guards are needed.
"""

from collections.abc import Iterator

from ._expression import EXTREMA, LAG, Call, Expr, combine, names_in
from ._structure import Structure

_UNARY_GUARD_KINDS = {
    **dict.fromkeys(("sin", "cos", "tan"), "phase"),
    **dict.fromkeys(("exp", "tanh"), "exponent"),
    **dict.fromkeys(("log", "log10"), "pole"),
    **dict.fromkeys(("abs", "sqrt"), "switch"),
}
_MAX_UNGUARDED_POWER = 8

SOLVER_SOURCE = '''
class Solver:
    """LSODA, restarted where a step could miss a pulse or a kink, or where a state outruns its absolute tolerance."""

    def __init__(self, states, accept_step=lambda start, end, interpolant: True):
        self.peaks, self.guard_peaks, self.step = np.abs(states), np.zeros(len(GUARD_KINDS)), 0.0
        self.guesses = np.where(states == 0, 1e-3 * (self.peaks.max() or 1e-3), 0.0)
        self.accept_step, self.is_smooth = accept_step, True

    def solve(self, get_arguments, start, end, states):
        """The states at `end`. `get_arguments(t, states)` are those of `rates` and `guards`."""
        from scipy.integrate import LSODA

        t, horizon, is_stalled = start, end - start, False
        min_step = 1e-11 * (end - start) + 1e-15 * abs(start)
        while t < end:
            first, last, short_steps = t, min(t + max(horizon, min_step), end), 0

            def slope(offset, x, first=first):
                return np.array(rates(*get_arguments(first + offset, x)), float)

            # A state that starts at zero has no size yet, and may rise through the rounding error of its rate.
            largest, is_rising = np.maximum(self.peaks, self.guesses), self.peaks < self.guesses
            is_relative = (np.abs(states) > 1e-280) & (not is_stalled) & (self.is_smooth | ~is_rising)
            sizes = np.where(is_relative, np.abs(states), largest)
            noise = self.estimate_noise(slope, states) if np.any(sizes < 1e-3 * largest) else 0.0
            floor = 1e-13 * sizes + np.fmin(noise, 1e-13 * largest)
            run = LSODA(slope, 0.0, states, last - first, rtol=1e-10, atol=floor)
            horizon = 4 * (last - first)
            while t < last:
                message = run.step()
                later = last if run.status == "finished" else first + run.t
                short_steps = short_steps + 1 if later - t < 10 * min_step else 0
                if message or not np.isfinite(run.y).all() or short_steps > (10_000 if is_stalled else 50):
                    if is_stalled:
                        raise RuntimeError(f"The solver failed at t={t:.6g}, where the states are {states}.")
                    # No step is relatively accurate where a state leaves or reaches zero.
                    is_stalled, horizon = True, 1e4 * min_step
                    break

                def interpolant(time, first=first, dense=run.dense_output()):
                    return dense(time - first)

                is_short = later - t <= 1.5 * min_step
                is_resolved = is_short or self.check_guards(get_arguments, t, later, interpolant)
                if not (is_resolved and self.accept_step(later if is_short else t, later, interpolant)):
                    horizon = (later - t) / 2.3
                    break
                has_shrunk = (np.abs(run.y) < 1e-3 * sizes) & (run.y * np.sign(states) > 1e-280)
                has_shrunk &= self.is_smooth | ~is_rising
                has_collapsed = self.is_smooth and first < t < later < min(last, t + 0.01 * self.step)
                self.is_smooth &= not has_collapsed
                t, states, self.step = later, run.y, later - t
                self.peaks = np.maximum(self.peaks, np.abs(states))
                if not is_stalled and (has_collapsed or has_shrunk.any()):
                    break
            else:
                is_stalled = False
        return states

    def estimate_noise(self, slope, states):
        """The rounding error of each rate over a step, which no tolerance can go below."""
        rate = slope(0.0, states)
        return self.step * sum(np.abs(slope(0.0, states + change) - rate) for change in np.diag(1e-14 * states))

    def check_guards(self, get_arguments, start, end, interpolant):
        """Whether the argument of each nonlinear operation changes little enough within a step."""
        times = np.linspace(start, end, 3 if GUARD_KINDS else 0)
        with np.errstate(all="ignore"):
            samples = np.clip([guards(*get_arguments(t, interpolant(t))) for t in times], -1e150, 1e150)
        for index, (first, middle, last) in enumerate(samples.T.tolist()):
            peak = self.guard_peaks[index] = max(self.guard_peaks[index], abs(first))
            bend = first - 2 * middle + last
            margin = bend if 4 * abs(bend) > abs(last - first) else 0
            low, high = min(middle, min(first, last) - max(margin, 0)), max(middle, max(first, last) - min(margin, 0))
            distance = max(low, -high)
            allowed = {
                "phase": 1,
                "exponent": 2 + max(distance, 0),
                "pole": 4 * max(distance, 0),
                "switch": np.inf if distance >= -1e-10 * peak else 0,
            }
            if high - low > allowed[GUARD_KINDS[index]]:
                return False
        return True
'''


def find_guards(structure: Structure) -> list[tuple[Expr, str]]:
    """The arguments of the nonlinear operations in the rates, with the kind of each."""
    guards: dict[tuple[Expr, str], None] = {}
    visited: set[tuple[Expr, Expr]] = set()
    pending: list[tuple[Expr, Expr]] = [(balance, 0.0) for balance in structure.balances.values()]
    while pending:
        expr, delay = pending.pop()
        if (expr, delay) in visited:
            continue
        visited.add((expr, delay))
        if isinstance(expr, str) and expr in structure.flows:
            pending.append((structure.flows[expr], delay))
        elif isinstance(expr, Call) and expr.op == LAG:
            pending.append((expr.args[0], combine("+", [delay, expr.args[1]])))
        elif isinstance(expr, Call):
            pending += [(argument, delay) for argument in expr.args]
            for argument, kind in _list_guards(expr):
                if not set(names_in([argument])) <= set(structure.parameters):
                    guards[argument if delay == 0.0 else Call(LAG, (argument, delay)), kind] = None
    return list(guards)


def _list_guards(call: Call) -> Iterator[tuple[Expr, str]]:
    op, args = call
    if op in _UNARY_GUARD_KINDS:
        yield args[0], _UNARY_GUARD_KINDS[op]
    elif op == "/":
        yield args[1], "pole"
    elif op in EXTREMA:
        for index in range(1, len(args)):
            yield combine("+", [combine(op, args[:index]), combine("-", [args[index]])]), "switch"
    elif op == "**" and not (isinstance(args[1], float) and 0 <= args[1] <= _MAX_UNGUARDED_POWER):
        logarithm = Call("log", (combine("+", [Call("abs", args[:1]), 1e-30]),))
        yield combine("*", [args[1], logarithm]), "exponent"
