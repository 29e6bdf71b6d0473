"""Process libraries as a PySINDy feature library."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from itertools import product as all_of
from typing import Any

import numpy as np
from pysindy.feature_library.base import BaseFeatureLibrary, x_sequence_or_item

from ...core._expression import TIME, Call, Expr, delays_in, factors_of, names_in, quotient, substitute
from ...core._formula import to_text
from ...core._messages import as_names, suggestion
from ...core._numeric import evaluate
from ...core._structure import STATIC
from ...core.engine._scales import find_scales
from .._processes import gather
from .._space import Space

MAX_FEATURES = 5000
_SPREAD = 1 / 3, 1.0, 3.0


class SindyLibrary(BaseFeatureLibrary):
    """Each form of each process, applied to every choice of variables and multiplied out into features.

    Parameters
    ----------
    libraries
        Built-in names or file paths.
    processes
        Those to use, or single forms such as "predation.holling_2". By default all.
    constants
        Values for a constant inside a form, which SINDy cannot estimate, as in {"h": [2, 5]}. By default
        it takes its likely size in the data, a third of that, and three times it.

    Examples
    --------
    >>> import numpy as np, dynsift as ds
    >>> library = ds.SindyLibrary("population", ["growth.logistic", "predation.holling_1"])
    >>> library.fit(np.array([[1.0, 2.0], [3.0, 5.0]])).get_feature_names(["N", "P"])
    ['N', 'N**2', 'P', 'P**2', 'N*P']
    """

    def __init__(self, libraries: Any, processes: Any = None, constants: Mapping[str, Any] | None = None) -> None:
        # scikit-learn copies an estimator by these, so they are kept as they were given.
        self.libraries, self.processes, self.constants = libraries, processes, constants

    @x_sequence_or_item
    def fit(self, x_full: Sequence[np.ndarray], y: object = None) -> SindyLibrary:
        """Features that are not finite on the data are left out."""
        self.n_features_in_ = x_full[0].shape[-1]
        columns = _columns(np.concatenate([np.asarray(x).reshape(-1, self.n_features_in_) for x in x_full]))
        found: dict[Expr, None] = {}
        for feature in self._features({name: float(np.abs(own).mean()) or 1.0 for name, own in columns.items()}):
            if feature not in found and np.isfinite(evaluate(feature, columns)).all():
                found[feature] = None
            if len(found) > MAX_FEATURES:
                raise ValueError(f"That makes over {MAX_FEATURES:,} features. Name fewer `processes`.")
        if not found:
            raise ValueError("No process applies to so few variables, and is finite on the data.")
        self.features_, self.n_output_features_ = list(found), len(found)
        return self

    @x_sequence_or_item
    def transform(self, x_full: Sequence[np.ndarray]) -> list[np.ndarray]:
        if (width := x_full[0].shape[-1]) != self.n_features_in_:
            raise ValueError(f"The library was fitted to {self.n_features_in_} variables, not {width}.")
        return [
            np.stack([evaluate(f, columns) * np.ones(x.shape[:-1]) for f in self.features_], axis=-1)
            for x in x_full
            for columns in [_columns(np.asarray(x))]
        ]

    def get_feature_names(self, input_features: Sequence[str] | None = None) -> list[str]:
        labels = {f"x{k}": name for k, name in enumerate(() if input_features is None else input_features)}
        return [to_text(feature, labels) for feature in self.features_]

    def _features(self, sizes: Mapping[str, float]) -> Iterator[Expr]:
        sources = self.libraries if isinstance(self.libraries, list | tuple) else [self.libraries]
        known = gather(sources, None)
        for name in as_names(self.processes) or known:
            if (process := name.partition(".")[0]) not in known:
                raise ValueError(f"The libraries have no process {process!r}. {suggestion(process, known)}")
            for args in permutations(sizes, len(known[process].args)):
                space = Space({"y": f"{name}({', '.join(args)})"}, libraries=sources, kind=STATIC, depth=1)
                if space.size > MAX_FEATURES:
                    raise ValueError(f"{name!r} has {space.size:,} variants. Name its forms in `processes`.")
                for structure in (derivation.structure for derivation in space):
                    if TIME not in structure.names and not delays_in(structure.formulas):
                        likely = find_scales(structure, {**sizes, "y": 1.0}, 1.0).size
                        for term in _terms(structure.observations["y"]):
                            yield from self._valued(_varying_part(term, sizes), structure.parameters, likely)

    def _valued(self, feature: Expr, ranges: Mapping[str, Any], likely: Mapping[str, float]) -> Iterator[Expr]:
        options = {}
        for path in (name for name in names_in([feature]) if name in ranges):
            low, high = ranges[path]
            usual = [sign * likely[path] * factor for sign in (1, -1) for factor in _SPREAD]
            given = (self.constants or {}).get(path.rpartition(".")[2])
            rounded = [float(f"{value:.3g}") for value in usual if low <= value <= high]
            options[path] = rounded if given is None else np.ravel(given).astype(float).tolist()
        for values in all_of(*options.values()):
            yield substitute(feature, dict(zip(options, values, strict=True)))


def _columns(x: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{k}": x[..., k] for k in range(x.shape[-1])}


def _terms(expr: Expr) -> list[Expr]:
    """Multiplied out, without their signs."""
    if not isinstance(expr, Call) or expr.op not in ("+", "-", "*", "/"):
        return [expr]
    if expr.op in ("+", "-"):
        return [term for arg in expr.args for term in _terms(arg)]
    above, below = factors_of(expr)
    return [quotient(factors, below) for factors in all_of(*map(_terms, above))]


def _varying_part(term: Expr, variables: Mapping[str, float]) -> Expr:
    """With its factors in order, so that equal features are equal expressions."""

    def tidied(factors: Sequence[Expr]) -> list[Expr]:
        powers: Counter[Expr] = Counter()
        for factor in (factor for factor in factors if variables.keys() & names_in([factor])):
            match factor:
                case Call("**", (base, float(power))) if power.is_integer():
                    powers[base] += int(power)
                case _:
                    powers[factor] += 1
        ordered = sorted(powers, key=lambda base: (isinstance(base, Call), to_text(base)))
        return [base if powers[base] == 1 else Call("**", (base, float(powers[base]))) for base in ordered]

    return quotient(*map(tidied, factors_of(term)))
