"""What `compare` gives."""

import math
from collections.abc import Mapping
from functools import cached_property

import pandas as pd
lazy from matplotlib.figure import Figure

from ...core import _scores
from ...core._display import Block, Displayed, Table, number, share
from ...core._frozen import Values
from ...core._messages import counted
from ...core._pickling import PicklesFunctions
from ...core._records import stacked
from ._trials import OBSERVATIONS, Trial

_DECAY = 1.5  # times the error in training
_FAIR = 0.5  # Nash-Sutcliffe
_HEADERS = {
    "rt2": "RT2",
    "nash_sutcliffe": "NSE",
    "kling_gupta": "KGE",
    "rmse": "RMSE",
    "training_rmse": "in training",
    "bic": "BIC",
}


class Comparison(Displayed, PicklesFunctions):
    """Tables are by model, and by scenario or output where there are several. `simple` is the one judged."""

    def __init__(self, trials: Mapping[str, Trial], simple: str, tolerance: float) -> None:
        self.trials, self.simple, self.tolerance = trials, simple, tolerance
        self._first = next(iter(trials.values()))

    def _joined(self, tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(dict(tables), names=["scenario"]) if len(self.trials) > 1 else next(iter(tables.values()))

    @property
    def table(self) -> pd.DataFrame:
        """Scores, the error in training, size, information criteria, run time, and the share of unsuitable rows."""
        table = self._joined({name: trial.table for name, trial in self.trials.items()})
        return table.droplevel("output") if len(table.index.unique("output")) == 1 else table.copy()

    @property
    def runs(self) -> pd.DataFrame:
        """With columns (model, output)."""
        runs = {
            key: {name: run.values for name, run in trial.runs.items() if run.values is not None}
            for key, trial in self.trials.items()
        }
        return self._joined({key: pd.concat(own, axis=1, names=["model", "output"]) for key, own in runs.items()})

    @property
    def validity(self) -> pd.DataFrame:
        """Each row's overall class, for each fitted model."""
        return self._joined(
            {
                key: pd.DataFrame({name: own.iloc[:, -1] for name, own in trial.validity.items()})
                for key, trial in self.trials.items()
            }
        )

    @property
    def failures(self) -> Values[str]:
        """Why any model could not be run."""
        several = len(self.trials) > 1
        return Values(
            {
                f"{name} on {key}" if several else name: run.failure
                for key, trial in self.trials.items()
                for name, run in trial.runs.items()
                if run.failure
            }
        )

    @property
    def departures(self) -> pd.DataFrame:
        """Where the simple model is furthest off."""
        return self._joined(
            {name: trial.departures(self.simple, self.tolerance) for name, trial in self.trials.items()}
        )

    @cached_property
    def modes(self) -> pd.DataFrame:
        """Each model's dominant modes, beside those identified from the first record's observations."""
        from ._modes import modes_of

        return modes_of(self._first.entrants, self._first.record, list(self._first.truth))

    @cached_property
    def _findings(self) -> list[tuple[bool, str]]:
        return [self._judged(key, trial, output) for key, trial in self.trials.items() for output in trial.truth]

    @property
    def good_enough(self) -> bool:
        return all(good for good, _ in self._findings)

    def _judged(self, key: str, trial: Trial, output: str) -> tuple[bool, str]:
        scores = trial.table.xs(output, level="output")
        own, place = scores.loc[self.simple], f"{output}" + f" in {key}" * (len(self.trials) > 1)
        if trial.runs[self.simple].failure:
            return False, f"For {place}, it could not be run."
        explained, rivals = own["nash_sutcliffe"], scores["nash_sutcliffe"].drop(self.simple).dropna()
        explained_alone, skipped_fraction = trial.score_alone(self.simple, output)
        if trial.truth[output].isna().all():
            return False, f"For {place}, no row is left to score."
        if skipped_fraction > self.tolerance:
            return False, f"For {place}, it did not simulate {skipped_fraction:.0%} of the rows that other models did."
        if math.isnan(explained):  # the truth does not change
            good = own["rmse"] <= math.sqrt(self.tolerance) * abs(trial.truth[output].mean())
            return bool(good), f"For {place}, which is steady, its RMSE is {own['rmse']:.3g}."
        # Another model's gap may not hide the rows on which this one fails.
        worst, reason = min(explained, explained_alone), f"For {place}, its NSE"
        aside = f" ({share(worst)} on all the rows that it simulated)" * bool(worst < explained - self.tolerance)
        if trial.against != OBSERVATIONS:
            return bool(worst >= 1 - self.tolerance), f"{reason} against {trial.against} is {share(explained)}{aside}."
        reason += f" is {share(explained)}{aside}"
        entrant = trial.entrants[self.simple]
        if trial.in_sample and entrant.was_fitted_to(trial.truth).any():
            return False, f"{reason}, but on rows that it was fitted to. Pass a held-out record."
        holds = entrant.training_scores.loc[output, "r2"] >= _FAIR and own["rmse"] <= _DECAY * own["training_rmse"]
        has_skill = worst >= _FAIR
        if holds and not has_skill and not aside and self._predicts_new_level(trial, output, own["rmse"]):
            has_skill, reason = True, f"{reason}, on noise about a new level that it predicts"
        if len(rivals):
            level = explained >= rivals.max() - self.tolerance or own["rmse"] <= 1.1 * scores["rmse"].min()
            return bool(level and has_skill), f"{reason}, beside {share(rivals.max())} for {rivals.idxmax()}."
        if not math.isnan(own["training_rmse"]):
            reason += f", and its RMSE {own['rmse']:.3g}, beside {own['training_rmse']:.3g} in training"
        return bool((holds and has_skill) or worst >= 1 - self.tolerance), f"{reason}."

    def _predicts_new_level(self, trial: Trial, output: str, rmse: float) -> bool:
        """Whether the truth is white noise about a level, and the model explains its distance from the training mean.

        On such a record even the true model has an NSE of 0, as when a population has reached its capacity.
        """
        truth = trial.truth[output].sort_index().dropna().to_numpy()
        training_mean = stacked(trial.entrants[self.simple].model.training)[output].mean()
        is_white = _scores.correlation_time(truth - truth.mean()) == 1
        return bool(is_white and rmse**2 <= self.tolerance * (truth.mean() - training_mean) ** 2)

    @property
    def verdict(self) -> str:
        """Whether the simple model is good enough, why, and where it departs."""
        lines = [
            f"{self.simple} is {'' if self.good_enough else 'NOT '}good enough, at a tolerance of {self.tolerance:g}."
        ]
        lines += [reason for good, reason in self._findings if good == self.good_enough][:6]
        for key, trial in self.trials.items():
            where = f" in {key}" * (len(self.trials) > 1)
            for output, start, end, error, validity in trial.departures(self.simple, self.tolerance)[:1].itertuples(
                index=False
            ):
                span = f"at {_shown(start)}" if start == end else f"from {_shown(start)} to {_shown(end)}"
                outside = ", outside its training envelope" * (validity == "unsuitable")
                lines.append(
                    f"It departs most{where} {span}, "
                    f"where {output} is up to {abs(error):.3g} too {'high' if error > 0 else 'low'}{outside}."
                )
            if (unsuitable := trial.table.loc[self.simple, "unsuitable"].max()) > 0.1:
                lines.append(f"{unsuitable:.0%} of the rows{where} are outside its training envelope.")
            lines += [f"The rows{where} are those of training, so these scores are optimistic."] * trial.in_sample
            lines += [
                f"The scores{where} leave out {counted(trial.left_out, 'row')} that a model was fitted to."
            ] * bool(trial.left_out)
            lines += [
                f"The scores{where} leave out {counted(trial.unsimulated_count, 'row')} that a model did not simulate."
            ] * bool(trial.unsimulated_count)
        return "\n".join([*lines, *(f"{name} failed. {reason}" for name, reason in self.failures.items())])

    def plot(self) -> Figure:
        """The runs, the simple model's validity, and each model's error in training beside that in the test."""
        from ._plots import plot_comparison

        return plot_comparison(self.trials, self.simple)

    def _blocks(self) -> list[Block]:
        table = self.table.drop(columns="aicc")
        formats = dict.fromkeys(("rt2", "nash_sutcliffe", "kling_gupta"), share) | {
            "bic": "{:.1f}".format,
            "size": "{:,.0f}".format,
            "unsuitable": "{:.0%}".format,
        }
        keys = table.index.to_frame().to_numpy().tolist()
        rows = [
            [
                *map(str, key),
                *(
                    "" if math.isnan(v) else formats[name](v) if name in formats else number(v, 3)
                    for name, v in row.items()
                ),
            ]
            for key, (_, row) in zip(keys, table.iterrows(), strict=True)
        ]
        header, against = (
            [_HEADERS.get(name, name) for name in table],
            dict.fromkeys(trial.against for trial in self.trials.values()),
        )
        return [
            f"Free runs against {' and '.join(against)}",
            Table([*table.index.names, *header], rows, header),
            self.verdict,
            self._describe_starts(),
        ]

    def _describe_starts(self) -> str:
        names: dict[str, dict[str, None]] = {}
        for trial in self.trials.values():
            for name, run in trial.runs.items():
                if run.prediction and run.prediction.start:
                    names.setdefault(run.prediction.start, {})[name] = None
        return "\n".join(f"{', '.join(own)}: {start}" for start, own in names.items())


def _shown(time: object) -> str:
    return f"{time:.6g}" if isinstance(time, float) else str(time).removesuffix(" 00:00:00")
