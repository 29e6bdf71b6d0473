"""What `discover` is asked to search: a space, or a library whose roles it must work out."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..core._expression import TIME
from ..core._messages import as_names, check_option, suggestion
from ..core._ode import interpolation_for
from ..core._records import Record, experiments_in, frame_to_dict
from ..core._samples import Samples
from ..core._structure import DIFFERENCE, KINDS, ODE
from ..core.engine._evidence import Evidence
from ..library._roles import ROLES, roles_of
from ..library._space import Space
from ._arranging import search_library
from ._batches import Setting
from ._binding import (
    Limit,
    bind,
    check_separate,
    detection_limits,
    fit_settings,
    matched,
    origin_for,
)
from ._columns import general_columns
from ._holdout import given_fold
from ._search import Search
from ._segments import in_segments
from ._session import Session
from ._strategy import check_size, search_space

_LAKE, _GENERAL = "lake", "general"
_FEWEST_VALUES = 3


class Request(NamedTuple):
    record: Record
    holdout: Record | None
    errors: str
    detection_limit: Limit
    separate: bool | Sequence[str]
    interpolation: str | None
    origin: object
    seed: int
    exhaustive: bool

    @property
    def settings(self) -> dict[str, object]:
        return fit_settings(self.errors, self.detection_limit, self.separate)


class Target(ABC):
    columns: Mapping[str, str]
    usual_criterion = "bic"

    def __init__(self, request: Request, kind: str) -> None:
        self._request, self._kind = request, kind
        self.started: list[Search] = []
        self._cut_as = ""  # the kind of model for which records are cut into segments, if they are

    def search(self, session: Session) -> tuple[Search, list[str]]:
        """The finished search, and remarks on what it assumed. If the record may be chaotic, it is run again."""
        whole, remarks = self._search(session)
        if whole.succeeded and (leader := whole.fitted(whole.ranked()[0])).shorter(whole.explained):
            self._cut_as = leader.problem.structure.kind
            cut, said = self._search(session)
            if cut.succeeded and cut.fitted(cut.ranked()[0]).replaces(cut.explained, whole.explained):
                return cut, said
        return whole, remarks

    @abstractmethod
    def _search(self, session: Session) -> tuple[Search, list[str]]: ...

    @abstractmethod
    def _content(self) -> tuple[object, Sequence[pd.DataFrame]]:
        """The task as plain data, and the columns that it may read."""

    @property
    def identity(self) -> dict[str, object]:
        (task, frames), request = self._content(), self._request
        # "linear" stands for the default of every kind, though a map's is to hold.
        unusual = self._kind == DIFFERENCE and request.interpolation == "linear"
        interpolation = "linear, in a map" if unusual else request.interpolation or "linear"
        return {
            "task": task,
            "record": list(map(frame_to_dict, frames)),
            "seed": request.seed,
            "way of fitting": [request.settings, interpolation, str(request.origin)],
        }

    def _start(self, evidence: Evidence, session: Session) -> Search:
        if evidence.counts.max() < _FEWEST_VALUES:
            raise ValueError(
                f"The record is too short to choose among models: a column needs {_FEWEST_VALUES} values or more."
            )
        evidence = (self._cut_as and in_segments(evidence, self._cut_as)) or evidence
        self.started.append(Search(Setting(evidence, self._request.seed, self._request.separate), session))
        return self.started[-1]


class _SpaceTarget(Target):
    def __init__(self, request: Request, space: Space) -> None:
        is_origin_given = request.origin is not None
        if base := space.base:
            is_origin_given |= base._starts_at_origin
            origin = base.origin_for(request.record) if request.origin is None else request.origin
            request = request._replace(interpolation=request.interpolation or base.interpolation, origin=origin)
        super().__init__(request, space.task.kind)
        task = matched(space.task, request.record)
        self._space, self.columns = space.with_task(task), task.columns
        self._evidence = bind(
            task,
            request.record,
            request.errors,
            request.interpolation,
            request.origin,
            request.detection_limit,
            space.sketchable,
            is_origin_given,
        )
        # Whatever can be refused is, before the work.
        if request.separate:
            check_separate(request.separate, space.parts)
        if request.exhaustive:
            check_size(space.size)
        if request.holdout is not None:
            given_fold(self._evidence, request.holdout, self.columns)

    def _search(self, session: Session) -> tuple[Search, list[str]]:
        search = self._start(self._evidence, session)
        search_space(search, self._space, self._request.exhaustive)
        return search, []

    def _content(self) -> tuple[object, Sequence[pd.DataFrame]]:
        return self._space.identity, self._evidence.samples.frames


class _LibraryTarget(Target):
    def __init__(
        self, request: Request, library: str, states: Sequence[str], inputs: Sequence[str] | None, kind: str
    ) -> None:
        super().__init__(request, kind)
        self._library, self._states, self._inputs, self.columns = library, states, inputs, {}

    def _evidence_of(self, modelled: Sequence[str], drivers: Sequence[str]) -> Evidence:
        request, kind = self._request, self._kind
        samples = Samples.from_record(
            request.record,
            inputs=drivers,
            outputs=modelled,
            origin=origin_for(kind, request.record, request.origin),
            interpolation=interpolation_for(kind, request.interpolation),
        )
        limits = detection_limits(request.detection_limit, modelled, {})
        return Evidence(samples, request.errors, limits=limits, sketched=kind == ODE)

    def _search(self, session: Session) -> tuple[Search, list[str]]:
        request = self._request

        def new_search(modelled: Sequence[str], drivers: Sequence[str]) -> Search:
            return self._start(self._evidence_of(modelled, drivers), session)

        search, remarks = search_library(
            roles_of(self._library, self._kind),
            request.record,
            self._states,
            self._inputs,
            new_search,
            request.exhaustive,
        )
        if request.separate:
            spaces = {id(trial.space): trial.space for trial in search.trials.values()}.values()
            check_separate(request.separate, sorted({part for space in spaces for part in space.parts}))
        return search, remarks

    def _content(self) -> tuple[object, Sequence[pd.DataFrame]]:
        frames = [frame.select_dtypes("number").astype(float) for frame in experiments_in(self._request.record)]
        return [self._library, self._states, self._inputs, *[self._kind] * (self._kind != ODE)], frames


class _GeneralTarget(_LibraryTarget):
    usual_criterion = "mml"

    def search(self, session: Session) -> tuple[Search, list[str]]:
        from threadpoolctl import threadpool_limits

        from .general._plan import search_general

        request = self._request
        if request.exhaustive or request.separate:
            raise ValueError("The general grammar has no exhaustive search, and no `separate` parameters.")
        states, inputs, remarks = general_columns(request.record, self._states, self._inputs, self._kind)
        evidence = self._evidence_of(states, [name for name in inputs if name != TIME])
        if request.holdout is not None:
            given_fold(evidence, request.holdout, {})
        # Matrices this small gain nothing from BLAS's own threads, and their rounding would depend on them.
        with threadpool_limits(1, "blas"):
            return search_general(evidence, inputs, self._kind, lambda own: self._start(own, session)), remarks


def target_of(
    request: Request, space: object, states: Any, inputs: Any, roles: Mapping[str, Any] | None, kind: str | None
) -> Target:
    names, space = [*ROLES, _LAKE, _GENERAL], _GENERAL if space is None else space
    check_option("kind", kind or ODE, KINDS)
    if not isinstance(space, Space | str | os.PathLike):
        raise TypeError(f"Say where to search: a Space, a task file, or a library. {suggestion('', names)}")
    if kind and (space == _LAKE or isinstance(space, Space)):
        raise TypeError("`kind` goes with the general grammar or the library 'population'. A Space has its own.")
    if space == _LAKE:
        if roles is None or inputs is not None:
            raise TypeError(
                "The lake library takes `roles`, as in roles={'phytoplankton': 'chl', 'nutrients': ['po4', 'no3']}. "
                "Those that are not in `states` are its drivers."
            )
        return _SpaceTarget(request, Space.from_roles(roles, request.record, states=as_names(states)))
    if roles is not None:
        raise TypeError(f"`roles` goes with the library {_LAKE!r}.")
    if isinstance(space, str) and space in names:
        target = _GeneralTarget if space == _GENERAL else _LibraryTarget
        return target(request, space, as_names(states), None if inputs is None else as_names(inputs), kind or ODE)
    variables = {key: value for key, value in (("states", states), ("inputs", inputs)) if value is not None}
    if not isinstance(space, Space) and not Path(space).is_file():
        raise ValueError(f"{str(space)!r} is neither a built-in library nor a task file. {suggestion(space, names)}")
    if variables and (isinstance(space, Space) or Path(space).suffix.lower() == ".toml"):
        raise TypeError("`states` and `inputs` go with a library's name. A Space names its own.")
    if not isinstance(space, Space):
        from ..library.foreign._loading import load_for_record

        space = load_for_record(Path(space), request.record, variables | ({"kind": kind} if kind else {}))
    return _SpaceTarget(request, space)
