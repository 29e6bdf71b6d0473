"""Candidate models, best first."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, overload

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from ._display import Block, Displayed
from ._messages import FitError, check_whole, counted
from ._model import BaseModel
from ._parallel import with_progress
from ._pickling import PicklesFunctions
from ._ranking_table import differing_forms, table_of_rows
from ._records import Record, experiments_in, frame_from_dict, frame_to_dict
from ._saving import Loader, checked_kind, stamped
from ._support import Choices, support_table

OUT_OF_TIME, INTERRUPTED = "time budget", "interrupted"

_ROWS_SHOWN = 8


@dataclass(eq=False, slots=True)
class Entry[M: BaseModel]:
    """A row of a ranking. Its model is made when first asked for, which may refine the row."""

    row: dict[str, Any]
    make: Callable[[], tuple[M, Mapping[str, Any]]] | None = None
    made: M | None = None
    choices: Choices = ()

    @property
    def model(self) -> M:
        if make := self.make:
            self.made, changes = make()
            self.row |= changes
            self.make = None  # releases the search that it refers to
        assert self.made is not None
        return self.made


class Coverage(NamedTuple):
    """How much of its space a search fitted."""

    fitted: int  # distinct structures, failures included
    size: int | None  # derivations in the space, if they were counted
    complete: bool
    stopped: str  # OUT_OF_TIME, INTERRUPTED or nothing


@dataclass(frozen=True)
class Verdict:
    """How a ranking was ordered, and how to show it."""

    rule: str
    shown: tuple[str, ...]  # the columns that are printed
    remarks: tuple[str, ...] = ()
    tolerance: float | None = None  # the largest `error` that the pick may have
    coverage: Coverage | None = None
    effects: tuple[Mapping[str, Any], ...] = ()  # of each single change to a model that was simplified
    reversed: bool = False  # whether a slice with a negative step put the best model last


class Ranking[M: BaseModel](Displayed, PicklesFunctions, Sequence[M]):
    """A sequence of models, best first, with the table of their scores and the candidates that failed."""

    KIND = "ranking"

    def __init__(
        self,
        entries: Iterable[Entry[M]],
        verdict: Verdict,
        failures: Iterable[Sequence[str]] = (),
        holdout: Record | None = None,
    ) -> None:
        self._holdout = holdout
        self._entries = tuple(entries)
        self._verdict = verdict
        self._failures = [tuple(failure) for failure in failures]

    def __getstate__(self) -> bytes:
        # Pending fits to a record, which have a BIC, are costly and stay pending. Those of a reduction are cheap, and
        # refer to its simulator, which may hold native code or open files.
        if not any("bic" in entry.row for entry in self._entries):
            list(self)
        return super().__getstate__()

    def __len__(self) -> int:
        return len(self._entries)

    @overload
    def __getitem__(self, position: int) -> M: ...

    @overload
    def __getitem__(self, position: slice) -> Ranking[M]: ...

    def __getitem__(self, position: int | slice) -> M | Ranking[M]:
        if isinstance(position, slice):
            indices = range(len(self))[position]
            return self._take(indices, reverse=indices.step < 0)
        return self._entries[position].model

    def _take(self, indices: Sequence[int], reverse: bool = False) -> Ranking[M]:
        """The entries at `indices`, which ascend or, with `reverse`, descend."""
        remarks = self._verdict.remarks
        if len(indices) < len(self):
            remark = f"Selected: {len(indices):,} of {counted(len(self), 'model')}"
            has_best = self._best_index in indices or not remarks or not indices
            remarks = (*remarks, remark + ("." if has_best else ", without the pick that the lines above describe."))
        verdict = dataclasses.replace(self._verdict, remarks=remarks, reversed=self._verdict.reversed != reverse)
        return Ranking((self._entries[index] for index in indices), verdict, self._failures, self._holdout)

    @property
    def _best_index(self) -> int:
        return len(self) - 1 if self._verdict.reversed else 0

    @property
    def _best_first(self) -> Ranking[M]:
        return self[::-1] if self._verdict.reversed else self

    @property
    def best(self) -> M:
        """The first model, or the last of a reversed ranking. Raises FitError if none meets the tolerance."""
        if objection := self.objection:
            raise FitError(objection)
        return self[self._best_index]

    @property
    def rule(self) -> str:
        return self._verdict.rule

    @property
    def coverage(self) -> Coverage | None:
        """For `discover`: how many structures were fitted, of how many, and whether the search was stopped."""
        return self._verdict.coverage

    @property
    def support(self) -> pd.DataFrame:
        """For each process and form, the share of the ranking's weight that has it, and the best rank that does."""
        if not self.coverage:
            raise ValueError(
                "This ranking holds no choices among processes. One from `discover`, in 0.3 or later, does."
            )
        return support_table([(entry.choices, entry.row["weight"]) for entry in self._best_first._entries])

    @property
    def effects(self) -> pd.DataFrame:
        """For `simplify`: the error of each change alone, worst first, and whether the pick has lost that part."""
        rows = list(map(_with_numbers, self._verdict.effects))
        return pd.DataFrame(rows or {"part": [], "change": []}).set_index(["part", "change"])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model. `front` marks those that no model of their size or smaller beats."""
        table = pd.DataFrame([entry.row for entry in self._entries]).rename_axis("rank")
        if len(table):
            by_size = table.sort_values(["parameters", "error"], kind="stable")["error"]
            table["front"] = by_size < by_size.cummin().shift(fill_value=np.inf)
        return table

    @property
    def front(self) -> Ranking[M]:
        """The models on the front of error against size, in the ranking's order."""
        return self.select(self.table["front"]) if self else self

    @property
    def failures(self) -> pd.DataFrame:
        """Each candidate that could not be fitted, with the reason."""
        return pd.DataFrame(self._failures, columns=["model", "reason"])

    def select(self, which: Callable[[M], bool] | Iterable[bool] | Iterable[int]) -> Ranking[M]:
        """Keep some models, in their order: by a test on each, a mask over `table`, or their ranks.

        Examples
        --------
        >>> plausible = ranking.select(lambda model: not model.notes)   # doctest: +SKIP
        >>> small = ranking.select(ranking.table["parameters"] <= 3)    # doctest: +SKIP
        """
        if callable(which):
            which = [bool(which(model)) for model in with_progress(self, len(self), "Selecting", None)]
        if isinstance(which, str):
            raise TypeError("`select` takes a function of a model, a mask over `table`, or ranks; not text.")
        chosen = np.array(list(which))
        if chosen.dtype == bool and len(chosen) != len(self):
            raise ValueError(f"The mask has {counted(len(chosen), 'value')} for {counted(len(self), 'model')}.")
        return self._take(np.unique(np.arange(len(self))[chosen]).tolist() if len(chosen) else [])

    def plot(self) -> Figure:
        """Error against size, with the front and the pick."""
        from ._plots import plot_front

        if not self:
            raise FitError(self.objection)
        table = self._best_first.table
        return plot_front(table, table["front"].to_numpy(), not self.objection, self._verdict.tolerance)

    def gallery(self, count: int = 6, holdout: Record | None = None) -> Figure:
        """The simulations of the leading models side by side, with any held-out periods and their seasonal mean."""
        from ._gallery import plot_gallery

        if not self:
            raise FitError(self.objection)
        models = [entry.model for entry in self._entries[: check_whole("count", count, 1, 60)]]
        rows = [entry.row for entry in self._entries[: len(models)]]
        captions = [
            row.get("forms") or row.get("equations", "")
            for row in (differing_forms(rows) if "forms" in rows[0] else rows)
        ]
        return plot_gallery(models, captions, self._holdout if holdout is None else holdout)

    @property
    def objection(self) -> str | None:
        """Why there is no `best`, or None if there is one."""
        if not self:
            return "The ranking holds no models."
        error, tolerance = self._entries[self._best_index].row["error"], self._verdict.tolerance
        if tolerance is None or error <= tolerance:
            return None
        closest = f"ranking[{self._best_index}]"
        return f"No model meets the tolerance of {tolerance:g}. The closest, {closest}, has an error of {error:.3g}."

    def _blocks(self) -> list[Block]:
        objection = self.objection
        if not self:
            return [str(objection)]
        # Making the best model can refine its row, so that comes before the table.
        best_blocks = [] if objection else self.best._blocks()
        rows = [entry.row for entry in self._entries[:_ROWS_SHOWN]]
        table = table_of_rows(rows, self._verdict.shown, None if objection else self._best_index)
        more = " (all are in .table)" if len(self) > _ROWS_SHOWN else ""
        failed = f"; {len(self._failures):,} more failed (see .failures)" if self._failures else ""
        lines = [objection or f"* {self.rule}, of {counted(len(self), 'model')}{more}{failed}.", *self._verdict.remarks]
        lines += ["The order is reversed, so the best model is last."] * self._verdict.reversed
        return [table, "\n".join(lines), *best_blocks]

    def to_dict(self) -> dict[str, Any]:
        """Makes every model. A training record that they share is stored once."""
        models: list[dict[str, Any]] = []
        shared = None
        for entry in with_progress(self._entries, len(self), "Saving", None):
            model = entry.model.to_dict()
            if model["fit"]:
                shared = shared or model["fit"]["record"]
                if model["fit"]["record"] == shared:
                    del model["fit"]["record"]
            models.append(model)
        verdict = dataclasses.asdict(self._verdict)
        if not verdict["reversed"]:
            del verdict["reversed"]
        content = {
            "verdict": verdict,
            "table": [entry.row for entry in self._entries],
            "failures": self._failures,
            "choices": [entry.choices for entry in self._entries],
            "holdout": None if self._holdout is None else list(map(frame_to_dict, experiments_in(self._holdout))),
        }
        return stamped(self.KIND, content) | {"record": shared, "models": models}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], load_model: Loader) -> Ranking[Any]:
        checked_kind(saved, cls.KIND)
        entries = []
        # Formats 1 and 2 kept no choices, coverage or held-out record.
        choices = saved.get("choices", [()] * len(saved["table"]))
        for row, model, chosen in zip(saved["table"], saved["models"], choices, strict=True):
            whole = {**model, "fit": model["fit"] and {"record": saved["record"], **model["fit"]}}
            entries.append(Entry(_with_numbers(row), made=load_model(whole), choices=tuple(map(tuple, chosen))))
        verdict: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in saved["verdict"].items()}
        if verdict.get("coverage"):
            verdict["coverage"] = Coverage(*verdict["coverage"])
        holdout = list(map(frame_from_dict, saved.get("holdout") or ())) or None
        return cls(entries, Verdict(**verdict), saved["failures"], holdout)


def _with_numbers(row: Mapping[str, Any]) -> dict[str, Any]:
    """As it was before JSON made text of what is not finite."""
    return {key: float(v) if v in ("nan", "inf", "-inf") and key != "part" else v for key, v in row.items()}
