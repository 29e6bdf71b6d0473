"""Values that cannot change, so that notebook cells can run in any order."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ._messages import suggestion


class Values[V](dict[str, V]):
    """A read-only dict that also answers to the short names which displays use."""

    def __init__(self, values: Mapping[str, V], labels: Mapping[str, str] | None = None) -> None:
        super().__init__(values)
        self._labels = dict(labels or {})

    def __missing__(self, key: str) -> V:
        for name, label in self._labels.items():
            if label == key and name in self:
                return self[name]
        raise KeyError(f"There is no {key!r}. {suggestion(key, [self._labels.get(name, name) for name in self])}")

    def __reduce__(self) -> tuple[Any, ...]:
        return Values, (dict(self), self._labels)

    def _refuse(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise TypeError("A model cannot be changed. Make a new one, as with model.replace(parameters={...}).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


def read_only(values: Any) -> np.ndarray:
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array
