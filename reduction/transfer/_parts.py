"""All that a transfer function holds, and how that is saved."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...core._frozen import Values
from ...core._messages import check_positive
from ._dynamics import Dynamics
from ._modes import groups, mode_table
from ._noise import WHITE, Noise
from ._nonlinearity import Nonlinearity
from ._sampling import Reading, checked_reading


class Opening(NamedTuple):
    """How a piece of the training record began: the output's departure from its forced response."""

    given: np.ndarray  # in the first rows, which depend on inputs from before the record
    numerator: np.ndarray  # of the transient after them


class Probe(NamedTuple):
    """The error of a reduced model on a step of another size."""

    input: str
    change: float
    error: float


@dataclass(frozen=True, eq=False)
class Parts:
    dynamics: Dynamics
    inputs: tuple[str, ...]
    output: str
    point: tuple[float, ...]  # the operating point of each channel
    level: float = 0.0
    reading: Reading = Reading()  # noqa: RUF009
    nonlinearity: Nonlinearity | None = None
    noise: Noise = WHITE
    openings: tuple[Opening, ...] = ()
    span: float = math.inf  # of the evidence, in time; a slower mode is undetermined
    rt2: float = math.nan
    yic: float = math.nan
    validation: Mapping[str, float] = field(default_factory=dict)
    probes: tuple[Probe, ...] = ()
    tolerance: float = math.nan  # by which the probes are judged
    feedback_channels: tuple[str, ...] = ()  # that responded to the output within a row of the training record

    @property
    def channels(self) -> tuple[str, ...]:
        """The inputs of the linear part."""
        return self.nonlinearity.channels(self.inputs) if self.nonlinearity else self.inputs

    @property
    def outlasts_record(self) -> bool:
        """Whether a mode is too slow for the evidence to show its level. An integrator has none to show."""
        times = mode_table(self.dynamics, 0, groups(self.dynamics))["time_constant"]
        return not self.dynamics.integrates and bool((times > self.span).any())

    @property
    def level_is_a_guess(self) -> bool:
        """A level that the record never reached trades off with the opening, so no run starts from it."""
        return bool(self.openings) and self.outlasts_record

    def by_input(self, value: Callable[[int], Any]) -> Any:
        """The value for the one channel, or for each by name."""
        return Values({name: value(k) for k, name in enumerate(self.channels)}) if len(self.point) > 1 else value(0)

    def to_dict(self) -> dict[str, Any]:
        dynamics, roots = self.dynamics, self.dynamics.known_roots
        return {
            "inputs": self.inputs,
            "output": self.output,
            "dt": dynamics.dt,
            "den": dynamics.den.tolist(),
            "num": self.by_input(lambda position: dynamics.num(position).tolist()),
            "delay": self.by_input(dynamics.delays.__getitem__),
            # `den` and `num` are for other readers. These keep every digit.
            "centre": dynamics.centre,
            "a": dynamics.a.tolist(),
            "b": [b.tolist() for b in dynamics.b],
            "poles": dynamics.poles,
            "roots": None if roots is None else [roots.real.tolist(), roots.imag.tolist()],
            "operating_point": dict(zip((*self.channels, self.output), (*self.point, self.level), strict=True)),
            "interpolation": self.reading.interpolation,
            "sampling": self.reading.sampling,
            "nonlinearity": self.nonlinearity and self.nonlinearity.to_dict(),
            "noise": {"ar": self.noise.ar, "ma": self.noise.ma},
            "feedback_channels": self.feedback_channels,
            "openings": [[part.tolist() for part in opening] for opening in self.openings],
            **{name: getattr(self, name) for name in ("span", "rt2", "yic", "validation", "probes", "tolerance")},
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Parts:
        dt, roots, delay = saved["dt"], saved["roots"], saved["delay"]
        inputs, point = tuple(saved["inputs"]), saved["operating_point"]
        nonlinearity = saved["nonlinearity"] and Nonlinearity.from_dict(saved["nonlinearity"])
        channels = nonlinearity.channels(inputs) if nonlinearity else inputs
        delays = [delay[name] for name in channels] if len(channels) > 1 else [delay]
        dynamics = Dynamics(
            _numbers(saved["a"]),
            tuple(map(_numbers, saved["b"])),
            tuple(map(float if dt is None else int, _numbers(delays))),
            None if dt is None else check_positive("dt", dt),
            float(saved["centre"]),
            saved["poles"],
            None if roots is None else _numbers(roots[0]) + 1j * _numbers(roots[1]),
        )
        sound = all(0 < len(b) <= (dynamics.n + 1 if dt is None else math.inf) for b in dynamics.b)
        if not (sound and len(channels) == len(dynamics.b) == len(dynamics.delays) and min(dynamics.delays) >= 0):
            raise ValueError("It is damaged: its numerators and delays do not match its inputs.")
        openings = tuple(Opening(_numbers(given), _numbers(rest)) for given, rest in saved["openings"])
        if any(len(opening.numerator) != dynamics.n for opening in openings):
            raise ValueError("It is damaged: its initial states do not match its poles.")
        return cls(
            dynamics,
            inputs,
            saved["output"],
            tuple(float(point[name]) for name in channels),
            float(point[saved["output"]]),
            checked_reading(dt is None, saved["interpolation"], saved["sampling"]),
            nonlinearity,
            Noise(*(tuple(_numbers(saved["noise"][part]).tolist()) for part in ("ar", "ma"))),
            openings,
            feedback_channels=tuple(saved.get("feedback_channels", ())),
            validation={name: float(error) for name, error in saved["validation"].items()},
            probes=tuple(Probe(name, float(change), float(error)) for name, change, error in saved["probes"]),
            **{name: float(saved[name]) for name in ("span", "rt2", "yic", "tolerance")},
        )


def from_version_1(saved: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 had one input, coefficients in 1/z, and the first values of the transient."""
    den, first = _numbers(saved["den"]), _numbers(list(saved["initial"].values()))
    n, rows = (
        len(den) - 1,
        len(saved["fit"]["record"]["experiments"][0]["index"]["values"]) if saved["fit"] else math.inf,
    )
    given, rest = first[: len(first) - n], first[len(first) - n :]
    numerator = np.convolve(den, rest)[:n][::-1] if len(rest) else rest
    return {
        **saved,
        "inputs": [saved["input"]],
        "centre": 0.0,
        "a": den[:0:-1],
        "b": [saved["num"][::-1]],
        "poles": "any",
        "roots": None,
        "interpolation": "hold",
        "sampling": "point",
        "nonlinearity": None,
        "noise": {"ar": [], "ma": []},
        "openings": [[given, numerator]] if len(first) else [],
        "span": rows * saved["dt"],
        "rt2": math.nan,
        "probes": [],
        "tolerance": math.nan,
        "spread": None,
    }


def _numbers(values: Any) -> np.ndarray:
    array = np.array(values, float)
    if array.ndim != 1 or not np.isfinite(array).all():
        raise ValueError("It is damaged: a list of finite numbers is something else.")
    return array
