"""A fitted PySINDy model as one of ours."""

import re
import sys
from typing import Any

import numpy as np

from ...core._expression import PRIMITIVES, TIME, Call, Expr, combine, names_in, product, substitute, walk
from ...core._formula import parse
from ...core._numeric import evaluate
from ...core._ode import Model, interpolation_for
from ...core._records import numbered_name
from ...core._structure import DIFFERENCE, ODE, SIGNED, Structure
from ...core._task import check_names


def is_sindy(model: object) -> bool:
    pysindy = sys.modules.get("pysindy")
    return pysindy is not None and isinstance(model, pysindy.SINDy | pysindy.DiscreteSINDy)


def from_sindy(model: Any) -> Model:
    """The equations of a fitted `SINDy` or `DiscreteSINDy`, with a signed parameter for each coefficient.

    Its control inputs become drivers, and an optimizer's intercept a constant term.
    Features are read from their names, and checked against their values.

    Examples
    --------
    >>> import numpy as np, pysindy, dynsift as ds
    >>> t = np.linspace(0, 4, 200)
    >>> sindy = pysindy.SINDy().fit(np.exp(-t / 2)[:, None], t=t, feature_names=["x"])
    >>> ds.from_sindy(sindy).equations["x"]
    c1*x
    """
    if not is_sindy(model) or not hasattr(model.optimizer, "coef_"):
        raise TypeError("`from_sindy` takes a pysindy.SINDy or DiscreteSINDy that has been fitted.")
    names = list(model.feature_names)
    states, stand_ins = names[: len(names) - model.n_control_features_], [f"v{k}_" for k in range(len(names))]
    coefficients, intercepts = _extract_coefficients(model)
    if coefficients.shape[0] != len(states) or len(set(names)) < len(names) or TIME in states:
        raise ValueError("The SINDy model needs one equation for each state, and distinct names other than 't'.")
    texts = model.feature_library.get_feature_names(stand_ins)
    features = {k: _feature(texts[k], stand_ins) for k in np.flatnonzero(coefficients.any(axis=0)).tolist()}
    _check_values(model.feature_library, features, stand_ins, texts)
    coefficients, features[len(texts)] = np.column_stack([coefficients, intercepts]), 1.0
    balances, values = {}, dict[str, float]()
    for state, row in zip(states, coefficients, strict=True):
        terms = []
        for k in np.flatnonzero(row).tolist():
            values[name := numbered_name("c", {*names, *values}, bare=False)] = float(row[k])
            terms.append(product([name, substitute(features[k], dict(zip(stand_ins, names, strict=True)))]))
        balances[state] = combine("+", terms)
    kind = DIFFERENCE if isinstance(model, sys.modules["pysindy"].DiscreteSINDy) else ODE
    check_names(structure := Structure(balances, parameters=dict.fromkeys(values, SIGNED), kind=kind))
    return Model.from_structure(structure, values, {}, interpolation_for(kind, None))


def _extract_coefficients(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """By (state, feature), and the intercept of each state, which a scikit-learn regressor may have fitted."""
    coefficients = np.atleast_2d(model.coefficients())
    feature_count = coefficients.shape[1]
    intercepts = np.ravel(model.optimizer.predict(np.zeros((1, feature_count))))
    # A WrappedOptimizer reports coefficients that were refitted with no intercept, but predicts with the originals.
    regressors = getattr(getattr(model.optimizer, "optimizer", None), "estimators_", None)
    if regressors and intercepts.any():
        coefficients = np.vstack([regressor.coef_ for regressor in regressors])
    return coefficients, intercepts


def _feature(text: str, variables: list[str]) -> Expr:
    """PySINDy writes a product with a space, as in "sin(2 x0)"."""
    try:
        feature = parse(re.sub(r"(?<=[\w)])\s+(?=[\w(])", "*", text))
    except ValueError:
        feature = ""
    if set(names_in([feature])) - set(variables) or any(
        isinstance(n, Call) and n.op not in PRIMITIVES for n in walk(feature)
    ):
        raise ValueError(_unreadable(text, "is not a formula"))
    return feature


def _check_values(library: Any, features: dict[int, Expr], variables: list[str], texts: list[str]) -> None:
    points = np.random.default_rng(0).uniform(0.2, 1.8, (5, len(variables)))
    # A weak library's values are integrals over its own grid, so there are none to check at a point.
    if library.get_spatial_grid() is None and not hasattr(library, "spatiotemporal_grid"):
        theirs = np.asarray(library.transform(points))
        for k, feature in features.items():
            ours = evaluate(feature, dict(zip(variables, points.T, strict=True)))
            if not np.allclose(ours, theirs[:, k], rtol=1e-9, equal_nan=True):
                raise ValueError(_unreadable(texts[k], "does not have the values that its name says"))


def _unreadable(text: str, fault: str) -> str:
    shown = re.sub(r"v(\d+)_", r"x\1", text)
    return f"The SINDy feature {shown!r} {fault}. Give its library `function_names` that spell out each formula."
