"""From curves to the equations of an ordinary model, whose forms are still to be chosen."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core._formula import quoted
from ...core._messages import FitError
from ...core._records import Record, unused_name
from ...core._units import with_units
from ...library._space import Space
from ..transfer._orders import lagged_columns, order_name
from ._regression import Regression, Term
from ._search import Findings

LIBRARY = "dependence"
_POINTS = 60
_SIGNED = [-np.inf, np.inf]


class Shape(NamedTuple):
    """A parameter that is to take a form. An input's one shape scales all its terms."""

    flow: str
    term: Term
    state: str
    points: pd.DataFrame  # of its curve, evenly spread over the rows


class Sketch(NamedTuple):
    regression: Regression
    shapes: tuple[Shape, ...]
    values: Mapping[Term, float]  # of each term: a constant, or a factor on a shape
    level: float | None

    @classmethod
    def of(cls, regression: Regression, findings: Findings) -> Sketch:
        (curves, constants, _, _), shapes = findings.backfit.fit, dict[Any, Shape]()
        values = {
            term: constants[term][0]
            if term in constants
            else float(np.average(curves[term].values, weights=regression[term] ** 2))
            for term in regression.terms
        }
        for term in sorted(curves, key=lambda term: findings.gains.get((term, curves[term].state), 0.0)):
            own, curve = term.column == regression.output, curves[term]
            flow = fresh(f"memory_{term.lag}" if own else f"gain_{term.column}", regression)
            shapes[term if own else term.column] = Shape(flow, term, curve.state, _points(regression, findings, term))
        level, error = constants[None]
        return cls(regression, tuple(shapes.values()), values, level if abs(level) > 2 * error else None)._relative()

    def shape_of(self, term: Term) -> Shape | None:
        own = term.column == self.regression.output
        return next((s for s in self.shapes if (s.term == term if own else s.term.column == term.column)), None)

    def _relative(self) -> Sketch:
        scales = {term: self.values[shape.term] if (shape := self.shape_of(term)) else 1.0 for term in self.values}
        return self._replace(values={term: value / (scales[term] or 1.0) for term, value in self.values.items()})

    @property
    def inputs(self) -> list[str]:
        return list({term.column: None for term in self.values if term.column != self.regression.output})

    def lags(self, column: str) -> list[int]:
        return [term.lag for term in self.values if term.column == column]

    @property
    def order(self) -> str:
        lags = list(map(self.lags, self.inputs))
        return order_name(len(self.lags(self.regression.output)), list(map(len, lags)), list(map(min, lags)))

    @property
    def feeds_back(self) -> bool:
        """Whether a state is the output itself."""
        return any(shape.state == self.regression.output for shape in self.shapes)

    def reordered(self) -> Sketch | None:
        """With the orders that `identify` picks once the inputs are scaled by their curves, if they are others."""
        from ..identifying._verb import identify

        regression, output, inputs = self.regression, self.regression.output, self.inputs
        if not self.shapes or any(shape.term.column == output for shape in self.shapes):
            return None
        frames, delays = (
            [frame.sort_index() for frame in regression.samples.frames],
            [min(self.lags(u)) for u in inputs],
        )
        scaled = [frame[[output, *inputs]] for frame in frames]
        for shape in self.shapes:
            back = regression.reading(shape.term, shape.state).lag - shape.term.lag
            for k, frame in enumerate(frames):
                gain = np.interp(
                    frame[shape.state].shift(back).ffill().bfill(), shape.points["state"], shape.points["value"]
                )
                scaled[k] = scaled[k].assign(**{shape.term.column: gain * frame[shape.term.column]})
        orders = [(n, m, delays) for n in (1, 2, 3) for m in range(1, n + 2)]
        with contextlib.suppress(ValueError, FitError):
            model = identify(scaled, output=output, inputs=inputs, order=orders, noise=(0, 0)).best
            dynamics, parts = model.parts.dynamics, model.parts
            nums = list(map(dynamics.num, range(len(inputs))))
            terms = [
                Term(*pair)
                for pair in lagged_columns("order", (dynamics.n, list(map(len, nums)), delays), output, inputs)
            ]
            if terms == list(self.values):
                return None
            values = dict(zip(terms, np.concatenate([-dynamics.den[1:], *nums]).tolist(), strict=True))
            shapes = []
            for shape in self.shapes:
                lead = max((term for term in terms if term.column == shape.term.column), key=lambda t: abs(values[t]))
                points = shape.points.assign(
                    value=shape.points["value"] * values[lead], error=shape.points["error"] * abs(values[lead])
                )
                shapes.append(shape._replace(term=lead, points=points))
            level = parts.level * dynamics.den.sum() - sum(
                num.sum() * u for num, u in zip(nums, parts.point, strict=True)
            )
            return Sketch(regression, tuple(shapes), values, None if self.level is None else float(level))._relative()
        return None

    def space(self, conditional: bool) -> tuple[Space, dict[str, float]]:
        """The equations, and starts for their constants. If `conditional`, the output as a state is a driver."""
        regression, output, starts, terms = self.regression, self.regression.output, {}, []
        direct = [term for term in self.values if not term.lag]
        # An input that acts in its own row makes the output a formula of the states.
        now, carried, last = (fresh(name, regression) for name in ("now", "carried", "last"))
        current, flows = (now if direct else quoted(output)), {}
        for shape in self.shapes:
            state = quoted(shape.state)
            if shape.state == output:
                late = regression.reading(shape.term, output).lag > shape.term.lag
                measured = quoted(self.measured)
                state = (f"lag({measured}, 1)" if late else measured) if conditional else last if late else current
            flows[shape.flow] = f"{LIBRARY}({state})"
        if self.level is not None:
            starts[fresh("offset", regression)] = self.level
            terms.append(next(iter(starts)))
        for term, value in self.values.items():
            own, scale = term.column == output, self.shape_of(term)
            signal = (f"{quoted(scale.flow)}*" if scale else "") + (current if own else quoted(term.column))
            signal = f"lag({signal}, {term.lag - 1})" if term.lag > 1 else signal
            if not (scale and scale.term == term):
                ending = f"_{term.column}" * (len(self.inputs) > 1)
                name = fresh(
                    f"r{term.lag}" if own else f"b{term.lag - min(self.lags(term.column))}{ending}", regression
                )
                starts[name], signal = value, f"{quoted(name)}*{signal}"
            terms.append(signal)
        at_once = [text for text, term in zip(terms[-len(self.values) :], self.values, strict=True) if not term.lag]
        later = " + ".join(text for text in terms if text not in at_once) or "0"
        task: dict[str, Any] = {"equations": {output: later}}
        if direct:
            remembered = any(f"({last})" in formula for formula in flows.values())
            equations = {carried: later} | ({last: now} if remembered else {})
            flows[now] = " + ".join([carried, *at_once])
            task = {
                "equations": equations,
                "observations": {output: now},
                "hidden": list(equations),
                "initial": dict.fromkeys(equations, _SIGNED),
            }
        parameters = dict.fromkeys(starts, _SIGNED)
        return Space(**task, flows=flows, parameters=parameters, libraries=[LIBRARY], kind="difference"), starts

    @property
    def measured(self) -> str:
        return fresh(f"measured_{self.regression.output}", self.regression)

    @property
    def record(self) -> Record:
        """With the driver that stands for the measured output."""
        samples, output = self.regression.samples, self.regression.output
        frames = [f.assign(**{self.measured: f[output].sort_index().ffill().bfill().fillna(0)}) for f in samples.frames]
        return samples.shaped([with_units(frame, samples.units) for frame in frames])


def fresh(name: str, regression: Regression) -> str:
    """A name that no column has."""
    return unused_name(name, regression.samples.outputs)


def _points(regression: Regression, findings: Findings, term: Term) -> pd.DataFrame:
    """Half are spread by rank and half by value. Rows in which the regressor is zero say nothing."""
    curve, telling = findings.backfit.fit.curves[term], regression[term] != 0
    states = regression[regression.reading(term, curve.state)]
    table = pd.DataFrame({"state": states, "value": curve.values, "error": curve.errors})[telling].sort_values("state")
    by_value = table["state"].searchsorted(np.linspace(table["state"].min(), table["state"].max(), _POINTS // 2))
    rows = np.union1d(by_value.clip(max=len(table) - 1), np.linspace(0, len(table) - 1, _POINTS // 2).astype(int))
    return table.iloc[rows].drop_duplicates("state").reset_index(drop=True)
