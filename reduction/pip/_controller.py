"""A PIP controller."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval
lazy import control
lazy from matplotlib.figure import Figure

from ...core._bands import Bands
from ...core._display import Block, Displayed, Table, number
from ...core._frozen import read_only
from ...core._rounding import count_digits
from ...core._saving import checked_kind, stamped
from ..transfer._function import TransferFunction
from ._plant import Polynomials
lazy from ._runs import Loop


@dataclass(frozen=True, eq=False, repr=False)
class Controller(Displayed):
    """What `pip_control` gives: G(1/z) u = integral_gain/(1 - 1/z) (target - y) - F(1/z) y."""

    KIND = "controller"

    model: TransferFunction
    input: str
    dt: float
    gains: np.ndarray  # u = -gains @ the non-minimal state
    limits: tuple[float, float]
    rate_limit: float
    design: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "gains", read_only(self.gains))
        if self.gains.shape != self.state_space[1].shape[:1]:
            raise ValueError("It is damaged: its gains do not match its model.")

    @cached_property
    def plant(self) -> Polynomials:
        return Polynomials.of(self.model.parts.dynamics, self.model.inputs.index(self.input), self.dt)

    @property
    def output(self) -> str:
        return self.model.outputs[0]

    @property
    def state_space(self) -> tuple[np.ndarray, np.ndarray]:
        """The non-minimal F and g. The state is the past outputs, the past inputs, and the integral of the error."""
        return self.plant.state_space()

    @property
    def f(self) -> np.ndarray:
        """Ascending in 1/z."""
        return self.gains[: len(self.plant.as_read().a) - 1]

    @property
    def g(self) -> np.ndarray:
        """Ascending in 1/z; g[0] is 1."""
        return np.r_[1.0, self.gains[len(self.f) : -1]]

    @property
    def integral_gain(self) -> float:
        return -float(self.gains[-1])

    @property
    def polynomials(self) -> tuple[np.ndarray, np.ndarray]:
        """What multiplies the output and the input in the law's incremental form."""
        on_output = np.convolve([1, -1], self.f) + self.integral_gain * np.eye(1, len(self.f) + 1)[0]
        return on_output, np.convolve([1, -1], self.g)

    def _open_loop(self) -> tuple[np.ndarray, np.ndarray]:
        """The numerator and denominator of the loop, cut at the input."""
        (a, b), (on_output, on_input) = self.plant.as_read(), self.polynomials
        return np.convolve(b, on_output), np.convolve(on_input, a)

    @property
    def poles(self) -> np.ndarray:
        """Of the closed loop with the model, in z, slowest first."""
        top, bottom = self._open_loop()
        characteristic = (top + bottom)[: len(self.gains) + 1]
        # Rounding would scatter the poles at 0 in a ring.
        last = int(np.flatnonzero(np.abs(characteristic) > 1e-12 * np.abs([top, bottom]).max()).max())
        roots = np.pad(np.roots(characteristic[: last + 1]), (0, len(characteristic) - last - 1))
        return roots[np.argsort(-np.abs(roots), kind="stable")]

    @property
    def margin(self) -> float:
        """The loop's least distance from instability, 1/max|S|. Under 0.4, a small error in the model can upset it."""
        top, bottom = self._open_loop()
        z = np.exp(1j * np.geomspace(1e-6, math.pi, 4000))
        return float(np.abs(1 + np.polyval(top, z) / np.polyval(bottom, z)).min())

    def to_control(self) -> control.TransferFunction:
        """The closed loop with the model, from the target to the output, without limits."""
        import control

        from ...core._foreign import signal_names

        den = np.add(*self._open_loop())
        num = np.pad(self.integral_gain * self.plant.b, (0, len(den)))[: len(den)]
        return control.tf(num, den, self.dt, inputs="target", outputs=signal_names([self.output]))

    def _loop(self, target: Any) -> Loop:
        from ._runs import Loop

        return Loop(self, target)

    def run(self, target: pd.DataFrame | pd.Series, plant: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """A closed-loop run from the operating point, with columns for the target, the output and the input.

        Parameters
        ----------
        target
            A Series; or a record with the target in the output's column, and any other inputs. In rows with no
            target the loop is open, and the input is the record's, or else is held.
        plant
            Any model or Simulator to control, by default the one that the design was for.
        seed
            For a stochastic simulator.
        """
        return self._loop(target).run(plant, seed)

    def bands(self, target: pd.DataFrame | pd.Series, *, size: int = 1000, noise: bool = True, seed: int = 0) -> Bands:
        """Of the input and output, when this controller meets draws from the model's uncertainty, and its `noise`.

        Members in which the loop is unstable are counted as failed.
        """
        return self._loop(target).bands(size, noise, seed)

    def plot(self, target: pd.DataFrame | pd.Series | None = None, plant: Any = None) -> Figure:
        """A closed-loop run, with 90% bands if the model was fitted to measurements; by default, for a step."""
        from ._plots import plot_loop

        loop = self._loop(self._step() if target is None else target)
        runs = {"model": loop.run(None, 0)} | ({} if plant is None else {"plant": loop.run(plant, 0)})
        return plot_loop(
            runs, loop.bands(300, False, 0) if self.model.measured else None, self.limits, self.model.units
        )

    def _step(self) -> pd.Series:
        """Of a size that the model has met."""
        rows = len(self.gains) + min(math.ceil(8 / (1 - abs(self.poles[0]))), 20_000) + 5
        change = float(self.model.observed[self.output].std()) if self.model.fit else 1.0
        path = self.model.usual_start.get(self.output, self.model.parts.level) + change * (
            np.arange(rows) >= rows // 10
        )
        return pd.Series(path, pd.Index(np.arange(rows) * self.dt, name="time"))

    def _format_gains(self) -> list[str]:
        """The integral gain, F and G, with digits that change the characteristic polynomial by 0.1% at most."""
        lag = np.exp(-1j * np.geomspace(1e-8, math.pi, 400))
        a, b, characteristic = (polyval(lag, p) for p in (*self.plant.as_read(), np.add(*self._open_loop())))
        texts = []
        for gains, factor in (([self.integral_gain], b), (self.f, b * (1 - lag)), (self.g, a * (1 - lag))):
            max_error = 1e-3 / len(self.gains) / np.abs(factor / characteristic).max()
            texts.append(", ".join(number(gain + 0, count_digits(gain, max_error)) for gain in gains))
        return texts

    def _blocks(self) -> list[Block]:
        def listed(values: Any) -> str:
            return ", ".join(
                f"{value.real if abs(value.imag) < 1e-3 * abs(value) else value + 0:.4g}" for value in values
            )

        moving = self.poles[self.poles != 0]
        rows = list(zip(("integral gain", "F, on the outputs", "G, on the inputs"), self._format_gains(), strict=True))
        rest = f"{', and ' * bool(len(moving))}{len(self.poles) - len(moving)} at 0" * (len(moving) < len(self.poles))
        lines = [f"Closed-loop poles: {listed(moving[:8])}{', ...' * (len(moving) > 8)}{rest}."]
        lines += [
            f"Stability margin {self.margin:.2g}"
            + (": a small error in the model can upset the loop." if self.margin < 0.4 else ".")
        ]
        if np.isfinite([*self.limits, self.rate_limit]).any():
            speed = f", and changes by at most {self.rate_limit:g} in a step" * math.isfinite(self.rate_limit)
            lines.append(f"{self.input} stays from {self.limits[0]:g} to {self.limits[1]:g}{speed}.")
        lines += [f"{self.output} responds within a step, so it is read one step late."] * self.plant.late
        title = f"PIP control of {self.output} by {self.input}, at a time step of {self.dt:g}\nBy {self.design}"
        return [title, Table(["", "ascending in 1/z"], rows, []), "\n".join(lines)]

    def to_dict(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("input", "dt", "limits", "rate_limit", "design")}
        return stamped(self.KIND, settings | {"gains": self.gains.tolist(), "model": self.model.to_dict()})

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Controller:
        checked_kind(saved, cls.KIND)
        (low, high), fastest = map(float, saved["limits"]), float(saved["rate_limit"])
        model = TransferFunction.from_dict(saved["model"])
        return cls(model, saved["input"], float(saved["dt"]), saved["gains"], (low, high), fastest, saved["design"])
