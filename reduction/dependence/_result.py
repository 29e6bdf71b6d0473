"""What `state_dependence` finds."""

from functools import cached_property

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ...core._display import Block, Displayed, Table, number, share
from ...core._frozen import Values
from ...core._messages import counted
from ...core._ode import Model
from ...core._ranking import Ranking
from ._regression import Regression
from ._search import Findings
from ._sketch import Sketch
lazy from ._forms import Form


class StateDependence(Displayed):
    """Curves of parameters against states. The `model` that gives them forms is fitted when it is first needed."""

    def __init__(self, regression: Regression, findings: Findings, reorder: bool, seed: int, threads: int) -> None:
        self._regression, self._findings, self._fit = regression, findings, findings.backfit.fit
        self._reorder, self._seed, self._threads = reorder, seed, threads

    @property
    def states(self) -> Values[str | None]:
        """What the parameter of each term depends on; None if it is constant."""
        curves = self._fit.curves
        return Values({term.name: curves[term].state if term in curves else None for term in self._regression.terms})

    @property
    def curves(self) -> Values[pd.DataFrame]:
        """For each term that has one, its parameter's `estimate` and `std_error`, indexed by the state."""
        tables = {}
        for term, curve in self._fit.curves.items():
            states, rows = np.unique(self._regression[self._regression.reading(term, curve.state)], return_index=True)
            columns = {"estimate": curve.values[rows], "std_error": curve.errors[rows]}
            tables[term.name] = pd.DataFrame(columns, pd.Index(states, name=curve.state))
        return Values(tables)

    @property
    def evidence(self) -> pd.DataFrame:
        """By (term, state), how far a curve lowers BIC below a constant, given the other curves that were found."""
        gains = {(term.name, state): gain for (term, state), gain in self._findings.gains.items()}
        table = pd.Series(gains, dtype=float).unstack() if gains else pd.DataFrame()
        return table.reindex(list(self.states)).rename_axis(index="term", columns="state")

    @cached_property
    def _candidates(self) -> tuple[list[Sketch], list[list[list[Form]]]]:
        from ._forms import likely_forms

        sketch = Sketch.of(self._regression, self._findings)
        sketches = list(filter(None, [sketch, sketch.reordered() if self._reorder else None]))
        return sketches, [[likely_forms(shape, self._seed) for shape in own.shapes] for own in sketches]

    def _ranked(self, conditional: bool) -> Ranking[Model]:
        from ._forms import rank_forms

        return rank_forms(*self._candidates, conditional, self._seed, self._threads)

    @cached_property
    def ranking(self) -> Ranking[Model]:
        """Difference equations with a form from the `dependence` library for each curve, fitted by free runs."""
        return self._ranked(False)

    @property
    def model(self) -> Model:
        return self.ranking.best

    @property
    def feeds_back(self) -> bool:
        """Whether a parameter depends on the output itself, so that there is a `conditional` ranking."""
        return self._regression.output in self.states.values()

    @cached_property
    def conditional(self) -> Ranking[Model]:
        """The same, fitted with the measured output as the state. Its models still simulate freely."""
        if not self.feeds_back:
            raise ValueError("No parameter depends on the output, so there is nothing to condition on. Use `ranking`.")
        return self._ranked(True)

    def plot(self) -> Figure:
        """Each curve with its 95% band, and the form that the model gives it."""
        from ._plots import plot_curves

        if not self._fit.curves:
            raise ValueError("No parameter depends on a state, so there is no curve to plot.")
        sketch = self._candidates[0][0]
        comparable = self.ranking.select(self.ranking.table["order"] == sketch.order) if self.ranking else ()
        return plot_curves(
            self.curves, sketch.shapes, comparable[0] if comparable else None, self._regression.samples.units
        )

    def _blocks(self) -> list[Block]:
        regression, curves, evidence, rows = self._regression, self.curves, self.evidence, []
        for term in regression.terms:
            if term.name in curves:
                curve = curves[term.name]
                ends = [
                    f"{number(row['estimate'], 3)} at {number(state, 3)}"
                    for state, row in curve.iloc[[0, -1]].iterrows()
                ]
                gain = evidence.loc[term.name].get(curve.index.name, np.nan)
                rows.append([term.name, curve.index.name, " to ".join(ends), number(gain, 3)])
            else:
                value, error = self._fit.constants[term]
                rows.append([term.name, "nothing", f"{number(value)} (std. error {number(error, 2)})", ""])
        title = f"State dependence in a model of {regression.output}, from {counted(len(regression.y), 'row')}"
        return [title, Table(["term", "depends on", "parameter", "fall in BIC"], rows, ["fall in BIC"]), *self._fits()]

    def _fits(self) -> list[Block]:
        if not self.ranking:
            return ["No form could be fitted by simulation: see .ranking.failures."]
        rankings = {"free runs (.model)": self.ranking}
        if self.feeds_back and self.conditional:
            rankings[f"measured {self._regression.output} (.conditional.best)"] = self.conditional
        picks = {name: ranking.table.iloc[0] for name, ranking in rankings.items()}
        rows = [
            [name, p["order"], p["forms"], share(p["free_rt2"]), share(p["conditional_rt2"])]
            for name, p in picks.items()
        ]
        scores = ["free-run RT2", "conditional RT2"]
        return [Table(["fitted with", "order", "forms", *scores], rows, scores), *self.model._blocks()]
