"""A model's class in Skidmore's taxonomy (2002): by its logic, and by its method."""

from typing import Any, NamedTuple

from ..core._ode import Model
from ._subjects import is_static


class Kind(NamedTuple):
    logic: str
    method: str
    reason: str


def kind_of(model: Any) -> Kind:
    fit = getattr(model, "fit", None)
    settings = fit.settings if fit else {}
    if not isinstance(model, Model):
        if getattr(model, "measured", False) or fit:
            source = "measurements" if model.measured else "a simulator's runs"
            return Kind(
                "inductive",
                "empirical, with stochastic noise" if model.measured else "empirical",
                f"Its structure and values come from {source}.",
            )
        return Kind("deductive", "knowledge-based", "Its coefficients were given.")
    searched = settings.get("verb") in ("discover", "reduce", "state_dependence")
    # The general grammar has terms, where a library has named forms of processes.
    if searched and (settings["verb"] == "state_dependence" or not model.forms):
        return Kind("inductive", "empirical", "Its terms were chosen by the record, with no process in mind.")
    method = "knowledge-based" if is_static(model) else "process-based"
    if searched:
        return Kind(
            "deductive, then inductive",
            method,
            "Its processes come from a library, and the record chose among their forms.",
        )
    return Kind("deductive", method, "Its equations were given" + (", and a record set their values." if fit else "."))
