"""Saving and loading."""

import os
from collections.abc import Mapping
from typing import Any

from .core._model import BaseModel
from .core._ode import Model
from .core._ranking import Ranking
from .core._saving import Loader, checked_kind, read_json, write_json
from .reduction.pip._controller import Controller
from .reduction.transfer._function import TransferFunction
from .reduction.transfer._matrix import TransferMatrix
from .reduction.varying._model import VaryingModel

_MODELS: Mapping[str, Loader] = {kind.KIND: kind.from_dict for kind in (Model, TransferFunction, TransferMatrix)}
_OTHERS: Mapping[str, Loader] = {kind.KIND: kind.from_dict for kind in (VaryingModel, Controller)}


def save(result: BaseModel | Ranking[Any] | VaryingModel | Controller, path: str | os.PathLike[str]) -> None:
    """Write a model, a ranking or a controller as JSON. A failure leaves any earlier file at `path` as it was.

    A fitted model's file includes the columns of the record that it was fitted to.
    """
    if not isinstance(result, BaseModel | Ranking | VaryingModel | Controller):
        raise TypeError(
            f"`save` takes a model, a ranking or a controller, and then a path; not a {type(result).__name__}."
        )
    write_json(result.to_dict(), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Nothing in the file is run as code."""
    try:
        saved = read_json(path)
        if (kind := checked_kind(saved, *_MODELS, *_OTHERS, Ranking.KIND)) == Ranking.KIND:
            return Ranking.from_dict(saved, _load_model)
        return _OTHERS.get(kind, _load_model)(saved)
    except ValueError as error:
        raise ValueError(f"Cannot load {path}. {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, MemoryError) as error:
        if isinstance(error, KeyError) and error.args == ("record",):
            raise ValueError(
                f"Cannot load {path}. It has no training record, as --json leaves that out. Write it with --save."
            ) from None
        raise ValueError(f"Cannot load {path}. It is damaged: an entry is missing or malformed ({error}).") from None


def _load_model(saved: Mapping[str, Any]) -> BaseModel:
    return _MODELS[checked_kind(saved, *_MODELS)](saved)
