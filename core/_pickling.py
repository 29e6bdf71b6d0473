"""Pickling of results that compute part of their content on first use."""

import pickle
from typing import Any


class PicklesFunctions:
    """Pickles its attributes by value, so that they may hold closures and users' lambdas, which `pickle` refuses."""

    def __getstate__(self) -> bytes:
        import cloudpickle

        return bytes(cloudpickle.dumps(vars(self)))

    def __setstate__(self, state: bytes) -> None:
        attributes: dict[str, Any] = pickle.loads(state)
        vars(self).update(attributes)
