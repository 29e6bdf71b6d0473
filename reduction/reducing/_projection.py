"""Reduction of a linear system from its matrices: balanced truncation, then iteration to an H2 optimum."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ..transfer._dynamics import Dynamics, ascending, trimmed
from ._path_norms import Matrices, PathNorms, solve_sylvester

MAX_STATES = 5000
_ITERATIONS = 150
_SELECTIONS = 12  # of modes to start from, where they oscillate and so make many local optima
_MAX_IMPROVEMENT = 10  # the factor by which further starts may reduce a squared error
_ROUNDING = 1e-14


class Projector:
    """For a stable system. A discrete one is mapped to a continuous one with the same H2 norms.

    With `equilibrate`, inputs and outputs are rescaled so that every path between them counts alike, in any unit.
    The models that it proposes stay in those scales until `native` converts them.
    """

    def __init__(self, system: Matrices, discrete: bool, equilibrate: bool) -> None:
        a, b, c = _bilinear(system, 1) if discrete else system
        a, (scales, _) = linalg.matrix_balance(a, permute=False, separate=True)
        a, basis = linalg.schur(a)
        b, c = basis.T @ (b / scales[:, None]), (c * scales) @ basis
        self._discrete, self.poles = discrete, linalg.eigvals(a)
        self._norms = PathNorms(Matrices(a, b, c), self.poles)
        self._output_scales, self._input_scales = np.ones((len(c), 1)), np.ones(b.shape[1])
        if equilibrate:
            self._output_scales, self._input_scales = self._norms.compute_scales()
        self.system = a, b, c = Matrices(a, b / self._input_scales, c / self._output_scales)
        self._reach = (
            self._norms.last_gramian / self._input_scales**2
            if b.shape[1] == 1
            else solve_sylvester(a, a, b @ b.T, False)
        )
        self._sight, self._seen = solve_sylvester(a, a, c.T @ c, True), self._reach @ c.T
        self._energies = _diagonal(c, self._seen)
        self._balanced = [_balancing(self._reach, self._sight), _balancing(*self._blended_gramians())]

    def _blended_gramians(self) -> tuple[np.ndarray, np.ndarray]:
        """For impulses and steps alike, with every output counting equally."""
        a, _, c = self.system
        c = c / np.sqrt(self._energies.clip(1e-300))[:, None]
        inverse, sight = linalg.inv(a), solve_sylvester(a, a, c.T @ c, True)
        slow = inverse @ self._reach @ inverse.T, inverse.T @ sight @ inverse
        weight = np.trace(c @ self._reach @ c.T) / np.trace(c @ slow[0] @ c.T)
        return self._reach + weight * slow[0], sight + weight * slow[1]

    @property
    def largest_order(self) -> int:
        """Beyond it, states have no effect that rounding does not hide."""
        return max(right.shape[1] for _, right in self._balanced)

    def candidates(self, n: int, tolerance: float | None) -> Iterator[tuple[str, Matrices]]:
        """The H2 optimum and, with a `tolerance`, a model that also minds slow inputs."""
        starts = [self._projected(left[:, :n], right[:, :n]) for left, right in self._balanced if right.shape[1] >= n]
        stable = [start for start in starts if _is_stable(start)]
        if stable:
            found = list(map(self._iterated, stable))
            errors = self.errors(min(found, key=lambda pair: pair[0])[1])[1]
            # Further starts take most of the time, and cannot rescue an order that is far from the tolerance.
            if tolerance is None or np.max(list(errors.values())) <= _MAX_IMPROVEMENT * tolerance:
                found += map(self._iterated, self._other_starts(n))
            yield "H2-optimal", min(found, key=lambda pair: pair[0])[1]
        if tolerance is not None and len(starts) == 2 and _is_stable(starts[1]):
            yield "balanced", starts[1]

    def _other_starts(self, n: int) -> Iterator[Matrices]:
        """Real poles spread over the system's own; and choices among the modes of a truncation twice as large."""
        _, b, c = self.system
        rates = np.geomspace(np.abs(self.poles).min(), np.abs(self.poles).max(), n + 2)[1:-1]
        yield Matrices(np.diag(-rates), np.ones((n, b.shape[1])), np.ones((len(c), n)))
        larger = self._projected(*(basis[:, : 2 * n] for basis in self._balanced[0]))
        poles, shapes = linalg.eig(larger.a)
        inputs, outputs = linalg.lstsq(shapes, larger.b)[0], larger.c @ shapes
        strengths = (
            np.linalg.norm(inputs, axis=1) * np.linalg.norm(outputs, axis=0) / np.sqrt(np.abs(poles.real) + 1e-300)
        )
        random, tried = np.random.default_rng(0), set()
        for attempt in range(_SELECTIONS if np.iscomplex(poles).any() else 1):
            blocks, left = {}, n
            for k in np.argsort(-strengths * np.exp(random.normal(0, 0.5 * bool(attempt), len(poles)))):
                real, turn = -abs(poles[k].real), poles[k].imag
                if turn >= 0 and (size := 1 + bool(turn)) <= left:
                    parts = [np.array([side.real, side.imag])[:size] for side in (inputs[k], outputs[:, k].conj())]
                    blocks[k] = np.array([[real, -turn], [turn, real]])[:size, :size], *parts
                    left -= size
            if not left and frozenset(blocks) not in tried:
                tried.add(frozenset(blocks))
                a_parts, b_parts, c_parts = zip(*blocks.values(), strict=True)
                yield Matrices(linalg.block_diag(*a_parts), np.vstack(b_parts), np.vstack(c_parts).T)

    def _projected(self, left: np.ndarray, right: np.ndarray) -> Matrices:
        a, b, c = self.system
        left = linalg.lstsq(left.T @ right, left.T)[0]
        small, basis = linalg.schur(left @ a @ right)
        return Matrices(small, basis.T @ left @ b, c @ right @ basis)

    def _iterated(self, model: Matrices) -> tuple[float, Matrices]:
        """Wilson's conditions as a fixed point, which is IRKA. It may not converge, so the best stable step is kept."""
        (a, b, c), total = self.system, self._energies.sum()
        best, before, stalled = (math.inf, model), math.inf, 0
        for _ in range(_ITERATIONS):
            cross = solve_sylvester(a, model.a, b @ model.b.T, False)
            if _is_stable(model):
                error = self._compute_squared_error(model, cross) / total
                stalled = 0 if error < best[0] * (1 - 1e-4) else stalled + 1
                best = min(best, (error, model), key=lambda pair: pair[0])
                if abs(error - before) <= 1e-6 * error + _ROUNDING or stalled > 15:
                    break
                before = error
            else:
                model = _reflected(model)
                cross = solve_sylvester(a, model.a, b @ model.b.T, False)
            dual = solve_sylvester(a, model.a, c.T @ model.c, True)
            model = self._projected(*(linalg.qr(basis, mode="economic")[0] for basis in (dual, cross)))
        return best

    def _compute_squared_error(self, model: Matrices, cross: np.ndarray) -> float:
        """The squared H2 norm of the difference from `model`, given their cross Gramian."""
        own, c = solve_sylvester(model.a, model.a, model.b @ model.b.T, False), self.system.c
        large, small = self._seen - cross @ model.c.T, cross.T @ c.T - own @ model.c.T
        return float((_diagonal(c, large) - _diagonal(model.c, small)).sum())

    def _unscale(self, model: Matrices) -> Matrices:
        return Matrices(model.a, model.b * self._input_scales, model.c * self._output_scales)

    def errors(self, model: Matrices) -> tuple[float, dict[str, np.ndarray]]:
        """The relative H2 error; and by kind of signal, each output's relative squared error on its worst input."""
        return self._norms.compute_errors(self._unscale(model))

    def native(self, model: Matrices) -> Matrices:
        return _bilinear(self._unscale(model), -1) if self._discrete else self._unscale(model)


def dynamics_from(system: Matrices, direct: np.ndarray, output: int, dt: float | None) -> Dynamics:
    """By poles and zeros, which keep more digits than a characteristic polynomial."""
    n = len(system.a)
    a, c = system.a - np.eye(n) * (dt is not None), system.c[output]
    roots, numerators = linalg.eigvals(a), []
    points = np.abs(roots) * np.exp(1j)
    for b, d in zip(system.b.T, direct[output], strict=True):
        values = np.array([c @ np.linalg.solve(point * np.eye(n) - a, b) + d for point in points])
        if not values.any():
            numerators.append(np.zeros(1))
            continue
        by_b, by_c = (np.abs(roots).max() / (np.linalg.norm(side) or 1.0) for side in (b, c))
        pencil = np.block([[a, by_b * b[:, None]], [by_c * c[None], np.full((1, 1), d * by_b * by_c)]])
        top, bottom = linalg.eigvals(pencil, np.diag(np.r_[np.ones(n), 0.0]), homogeneous_eigvals=True)
        finite = np.abs(top) < 1e10 * np.abs(roots).max() * np.abs(bottom)
        zeros, at = top[finite] / bottom[finite], np.abs(values).argmax()
        scale = values[at] * (points[at] - roots).prod() / (points[at] - zeros).prod()
        numerators.append(trimmed((scale * ascending(zeros)).real, roots))
    delays = [0.0 if dt is None else n + 1 - len(numerator) for numerator in numerators]
    return Dynamics.from_roots(roots, numerators, delays, dt)


def _diagonal(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ji->i", left, right)


def _balancing(reach: np.ndarray, sight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bases whose first columns span the states that are both easiest to reach and to see."""
    right, left = (directions * np.sqrt(sizes.clip(0)) for sizes, directions in map(linalg.eigh, (reach, sight)))
    u, sizes, vt = linalg.svd(left.T @ right)
    kept = sizes > 1e-13 * sizes[0]
    return left @ u[:, kept] / np.sqrt(sizes[kept]), right @ vt[kept].T / np.sqrt(sizes[kept])


def _is_stable(model: Matrices) -> bool:
    # In the real Schur form, the diagonal holds the real parts.
    return bool((np.diag(model.a) < 0).all())


def _reflected(model: Matrices) -> Matrices:
    return model._replace(a=model.a - np.diag(np.diag(model.a) + np.abs(np.diag(model.a))))


def _bilinear(system: Matrices, way: int) -> Matrices:
    """z = (1 + s)/(1 - s) for a way of 1, and back for -1, scaled to keep H2 norms."""
    identity = np.eye(len(system.a))
    inverse = linalg.inv(identity + way * system.a)
    return Matrices(inverse @ (system.a - way * identity), math.sqrt(2) * inverse @ system.b, system.c)
