"""The errors of a reduced linear system on each path from one input to one output, in closed form."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

_MIN_ERROR = 1e-14
# A path is absent if its energy is below these fractions of its bounds by component and by norm.
_COMPONENT_ROUNDING, _NORM_ROUNDING = 1e-12, 1e-26


class Matrices(NamedTuple):
    a: np.ndarray
    b: np.ndarray
    c: np.ndarray


class PathNorms:
    """For a stable continuous system in Schur form, with these `poles`. Arrays are by (signal, output, input).

    Signal 0 is an impulse. The others decay exponentially: signal 1 so slowly that it stands for a step, and the rest
    at a rate in each decade of the poles. By Parseval's theorem, those also stand for autocorrelated random inputs.
    """

    def __init__(self, system: Matrices, poles: np.ndarray) -> None:
        self._system = a, b, c = system
        slowest, fastest = np.abs(poles).min(), np.abs(poles).max()
        rate_count = 2 * math.ceil(math.log10(fastest / slowest) / 2) + 1  # odd, so the geometric mean is one
        self._rates = np.r_[-poles.real.max() / 10, np.geomspace(slowest, fastest, rate_count)]
        self._filtered = self._filter_outputs(system)
        self._covariances, energies, noise_floors = [], [], []
        for column in b.T:
            self.last_gramian = gramian = solve_sylvester(a, a, np.outer(column, column), False)
            self._covariances.append(gramian @ c.T)
            energies.append(_pair_outputs(self._filtered, self._covariances[-1]))
            sizes = np.sqrt(np.abs(gramian.diagonal()))
            by_component = (np.abs(self._filtered) @ sizes) * (np.abs(c) @ sizes)
            by_norm = np.linalg.norm(self._filtered, axis=2) * np.linalg.norm(c, axis=1) * (sizes @ sizes)
            noise_floors.append(_COMPONENT_ROUNDING * by_component + _NORM_ROUNDING * by_norm)
        self._energies = np.stack(energies, axis=2)
        self._present = self._energies > np.stack(noise_floors, axis=2)
        # An absent path is measured against the energy that the other paths of its input and its output imply.
        implied = [np.outer(*_fit_separable(*pair)) for pair in zip(self._energies, self._present, strict=True)]
        self._references = np.where(self._present, self._energies, implied)

    def compute_scales(self) -> tuple[np.ndarray, np.ndarray]:
        """A column of divisors for the outputs and a row for the inputs, which bring the paths' H2 norms near 1."""
        by_output, by_input = _fit_separable(self._energies[0], self._present[0])
        return np.sqrt(by_output)[:, None], np.sqrt(by_input)

    def compute_errors(self, model: Matrices) -> tuple[float, dict[str, np.ndarray]]:
        """The relative H2 error; and by kind of signal, each output's relative squared error on its worst input."""
        (a, b, c), filtered, columns = self._system, self._filter_outputs(model), []
        for column, reduced_column, covariance in zip(b.T, model.b.T, self._covariances, strict=True):
            cross = solve_sylvester(a, model.a, np.outer(column, reduced_column), False)
            own = solve_sylvester(model.a, model.a, np.outer(reduced_column, reduced_column), False)
            large, small = covariance - cross @ model.c.T, cross.T @ c.T - own @ model.c.T
            columns.append(_pair_outputs(self._filtered, large) - _pair_outputs(filtered, small))
        squares = np.abs(np.stack(columns, axis=2))
        impulse, step, *random = (squares / self._references).max(axis=2).clip(_MIN_ERROR)
        h2_error = math.sqrt(squares[0].sum() / self._energies[0].sum())
        return h2_error, {"impulse": impulse, "step": step, "random": np.max(random, axis=0)}

    def _filter_outputs(self, system: Matrices) -> np.ndarray:
        """C, and C (rate I - A)^-1 for each rate, by (signal, output, state)."""
        identity = np.eye(len(system.c))
        filtered = [solve_sylvester(system.a, -rate * identity, system.c.T, True).T for rate in self._rates]
        return np.array([system.c, *filtered])


def solve_sylvester(a: np.ndarray, small: np.ndarray, forcing: np.ndarray, dual: bool) -> np.ndarray:
    """Solves a X + X small' + forcing = 0 or, if dual, with both transposed. Both are in Schur form."""
    solution, scale, _ = linalg.lapack.dtrsyl(a, small, -forcing, trana="NT"[dual], tranb="TN"[dual])
    return solution / scale


def _pair_outputs(filtered: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """For each signal, the diagonal of `filtered @ covariance`."""
    return np.einsum("kij,ji->ki", filtered, covariance)


def _fit_separable(energies: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Factors for the rows and the columns whose products match the `present` energies, by least squares in logs."""
    logs = np.log(energies, where=present, out=np.zeros(energies.shape))
    normal_matrix = np.block([[np.diag(present.sum(axis=1)), present], [present.T, np.diag(present.sum(axis=0))]])
    solution = np.linalg.lstsq(normal_matrix.astype(float), np.r_[logs.sum(axis=1), logs.sum(axis=0)], rcond=1e-10)[0]
    return np.exp(solution[: len(energies)]), np.exp(solution[len(energies) :])
