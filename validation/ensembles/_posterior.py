"""Draws of what a fit estimated."""

import numpy as np

from ...core._model import BaseModel


def fitted_draws(
    model: BaseModel, count: int, parameters: np.random.Generator | None, initial: np.random.Generator | None
) -> dict[str, np.ndarray]:
    """Initial values go with the parameters as far as they are correlated. `initial` moves what is left of them."""
    names = list(model._summary.estimates)
    starts = np.array(["(0)" in name for name in names])
    order, root = np.argsort(starts, kind="stable"), model._covariance_root()
    triangle = np.linalg.qr(np.pad(root[order], ((0, 0), (0, max(len(names) - root.shape[1], 0)))).T, mode="r")
    sizes = ((parameters, int((~starts).sum())), (initial, int(starts.sum())))
    normal = np.hstack([own.standard_normal((count, size)) if own else np.zeros((count, size)) for own, size in sizes])
    draws = model._drawn((normal @ triangle)[:, np.argsort(order)])
    return {name: draws[name].to_numpy() for name in names}
