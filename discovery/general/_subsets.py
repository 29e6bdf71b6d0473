"""The few columns that best explain a target, by a beam search that adds and drops one at a time."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

MOST_UNKNOWNS = 9  # in one equation
_ALWAYS, _ROWS_EACH = 5, 3  # terms that are tried on any record, and the rows that each unknown needs beyond that
_WIDTH, _CHILDREN, _SWEEPS = 12, 4, 2
_INDEPENDENT = 1e-13  # the least share of its square that a column must add to the others


class Columns(NamedTuple):
    """Those of one family differ in their constants, and stand together."""

    values: np.ndarray  # (column, row)
    families: np.ndarray
    charges: np.ndarray  # in deviance
    constants: np.ndarray  # how many each has to estimate
    slopes: Callable[[Sequence[int]], np.ndarray]  # (column, constant, row): the change over one step of each


class Subset(NamedTuple):
    score: float
    deviance: float
    members: tuple[int, ...]


class SubsetSearch:
    """A subset is judged with each of its constants free to move by about a step."""

    def __init__(self, columns: Columns, target: np.ndarray, nuisance: np.ndarray) -> None:
        self._columns, self.basis = columns, _orthonormal(nuisance)
        whole = np.linalg.norm(columns.values, axis=1)
        values = self._projected(columns.values)
        self._norms = np.linalg.norm(values, axis=1)
        self._usable = self._norms > 1e-9 * whole
        self._norms[~self._usable] = np.inf
        self._values, self._target = values / self._norms[:, None], self._projected(target)
        self._rows = len(target) - self.basis.shape[1]
        self.total = float(self._target @ self._target)
        self._floor = 1e-17 * float(target @ target) + 1e-300
        self._slopes: dict[int, np.ndarray] = {}
        self._tried: set[tuple[int, ...]] = set()
        self._families = columns.families.tolist()
        self._found: dict[int, dict[tuple[int, ...], Subset]] = defaultdict(dict)  # by unknowns, then by families
        self._plainest: dict[int, list[tuple[int, ...]]] = {}
        self.add([()])

    def _projected(self, values: np.ndarray) -> np.ndarray:
        return values - ((values.reshape(-1, len(self.basis)) @ self.basis) @ self.basis.T).reshape(values.shape)

    def best(self, size: int, count: int | None) -> list[Subset]:
        found = self._found[size].values()
        return heapq.nsmallest(count or len(found), found)

    def explore(self, end: int) -> None:
        """Among the columns before `end`. The leaders of the first call, with the plainest columns, stay parents."""
        grown: set[tuple[int, ...]] = set()
        for _ in range(_SWEEPS):
            for size in range(min(MOST_UNKNOWNS, max(self._rows // _ROWS_EACH, _ALWAYS))):
                leaders = [*(subset.members for subset in self.best(size, _WIDTH)), *self._plainest.get(size, ())]
                parents = [members for members in dict.fromkeys(leaders) if members not in grown]
                grown.update(parents)
                self.add(
                    [child for group, stack in self._stacks(parents) for child in self._children(group, stack, end)]
                )
            for size in range(max(self._found), 1, -1):
                leaders = [subset.members for subset in self.best(size, _WIDTH // 2)]
                self.add(members[:k] + members[k + 1 :] for members in leaders for k in range(len(members)))
        self._plainest = self._plainest or {k: [s.members for s in self.best(k, _WIDTH // 2)] for k in range(1, 5)}

    def add(self, subsets: Iterable[Iterable[int]]) -> None:
        fresh = [s for s in dict.fromkeys(tuple(sorted(s)) for s in subsets) if s not in self._tried]
        self._tried.update(fresh)
        for group, stack in self._stacks(fresh):
            members = np.array(group, int)
            deviances = self.deviance(
                _squares(np.asarray(np.linalg.qr(stack.transpose(0, 2, 1), "r")), self._columns.constants[members])
            )
            scores = deviances + self._columns.charges[members].sum(axis=1)
            found = self._found[stack.shape[1] - 1]
            for subset in map(Subset, scores.tolist(), deviances.tolist(), group, strict=True):
                key = tuple(self._families[k] for k in subset.members)
                if subset.score < (found[key].score if key in found else np.inf):
                    found[key] = subset

    def deviance(self, squares: Any) -> Any:
        return self._rows * np.log(np.maximum(squares, 0) + self._floor)

    def _stacks(self, subsets: Sequence[tuple[int, ...]]) -> Iterator[tuple[list[tuple[int, ...]], np.ndarray]]:
        """Subsets of one shape, with (subset, column, row): their columns, their slopes, then the target."""
        constants = self._columns.constants
        if new := list({k for subset in subsets for k in subset if constants[k] and k not in self._slopes}):
            slopes = self._projected(self._columns.slopes(new)) / self._norms[new, None, None]
            self._slopes |= {k: own[: constants[k]] for k, own in zip(new, slopes, strict=True)}
        groups = defaultdict(list)
        for subset in subsets:
            extra = sum(len(self._slopes[k]) for k in subset if k in self._slopes)
            if len(subset) + extra < self._rows - 1 or not subset:
                groups[len(subset), extra].append(subset)
        for (size, extra), group in groups.items():
            stack = np.empty((len(group), size + extra + 1, len(self._target)))
            stack[:, :size], stack[:, -1] = self._values[np.array(group, int)], self._target
            if extra:
                own = [self._slopes[k] for subset in group for k in subset if k in self._slopes]
                stack[:, size:-1] = np.concatenate(own).reshape(len(group), extra, -1)
            yield group, stack

    def _children(self, group: Sequence[tuple[int, ...]], stack: np.ndarray, end: int) -> Iterator[tuple[int, ...]]:
        """Each subset with the best column of each of a few more families."""
        directions, triangle = np.linalg.qr(stack.transpose(0, 2, 1))
        shares = (directions.transpose(0, 2, 1).reshape(-1, stack.shape[2]) @ self._values[:end].T) ** 2
        shares = shares.reshape(len(group), -1, end)
        left = 1 - shares[:, :-1].sum(axis=1)
        unexplained = np.maximum(1 - shares[:, -1] / np.maximum(left, _INDEPENDENT), 1e-9)
        scores = self.deviance(unexplained * triangle[:, -1, -1:] ** 2) + self._columns.charges[:end]
        scores[(left < _INDEPENDENT) | ~self._usable[:end]] = np.inf
        bounds = np.flatnonzero(np.diff(self._columns.families[:end], prepend=-1, append=-1))
        by_family = np.minimum.reduceat(scores, bounds[:-1], axis=1)
        constants = self._columns.constants[bounds[:-1]]
        # Terms with more constants would crowd out the rest, though they go on to compete at another size.
        alike = [np.flatnonzero(constants == count) for count in np.unique(constants)]
        children = _CHILDREN if stack.shape[1] > 4 else 3 * _CHILDREN
        chosen = np.hstack([own[np.argsort(by_family[:, own], axis=1)[:, :children]] for own in alike])
        for subset, own, ranked in zip(group, scores, chosen, strict=True):
            present = [self._families[k] for k in subset]
            for family in ranked:
                column = int(bounds[family] + own[bounds[family] : bounds[family + 1]].argmin())
                if own[column] < np.inf and self._families[column] not in present:
                    yield (*subset, column)


def _squares(triangles: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """The residual sum of squares, with the move of the constants cut short at one step."""
    size, least = constants.shape[1], triangles[:, -1, -1] ** 2
    if not constants.any():
        return least
    inner = triangles[:, :-1, :-1] + 1e-30 * np.eye(triangles.shape[1] - 1)
    solution = np.abs(np.linalg.solve(inner, triangles[:, :-1, -1:])[:, :, 0])
    owners = np.repeat(solution[:, :size].ravel(), constants.ravel()).reshape(len(solution), -1)
    share = np.minimum((owners / (solution[:, size:] + 1e-100)).min(axis=1), 1.0)
    return least + (1 - share) ** 2 * (triangles[:, size:-1, -1] ** 2).sum(axis=1)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(columns, axis=0)
    directions, strengths, _ = np.linalg.svd(columns[:, norms > 0] / norms[norms > 0], full_matrices=False)
    return directions[:, strengths > 1e-10]
