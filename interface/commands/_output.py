"""What the commands print and write."""

import io
import json
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._files import save
from ..core._bands import Spread
from ..core._display import printable
from ..core._model import BaseModel
from ..core._ranking import Ranking
from ..core._saving import plain, write_whole


def deliver(result: BaseModel | Ranking[Any], arguments: Namespace) -> None:
    """Print first: a ranking whose best model misses the tolerance is still worth reading."""
    print(as_json(result, arguments) if arguments.json else result)
    write_report(result, arguments)
    model = result.best if isinstance(result, Ranking) else result
    keep(model, model.plot, arguments, reported=False)
    if getattr(arguments, "stores", False) and not hasattr(model, "structure"):
        pairs = [(output, name) for output in model.outputs for name in model.inputs]
        for part in dict.fromkeys(model[pair] for pair in pairs):  # type: ignore[index]
            print(
                "", printable(f"Stores from {part.inputs[0]} to {part.outputs[0]}"), "", part.decompositions(), sep="\n"
            )


def keep(result: Any, draw: Callable[[], Any], arguments: Namespace, reported: bool = True) -> None:
    """Write whichever files were asked for."""
    if getattr(arguments, "save", None):
        save(result, arguments.save)
    if arguments.plot:
        save_plot(draw, arguments.plot)
    if reported:
        write_report(result, arguments)


def write_report(result: Any, arguments: Namespace, record: Any = None) -> None:
    if arguments.report:
        import matplotlib

        matplotlib.use("agg")
        from .._report import report

        report(result, arguments.report, record=record, command=arguments.line)


def save_plot(draw: Callable[[], Any], path: str | Path, dpi: int = 130) -> None:
    import matplotlib

    matplotlib.use("agg")
    draw().savefig(content := io.BytesIO(), format=Path(path).suffix[1:].lower(), dpi=dpi)
    write_whole(content.getvalue(), path)


def print_table(table: pd.DataFrame, arguments: Namespace) -> None:
    """As CSV or JSON, with its index."""
    table = table.reset_index(allow_duplicates=True)
    # A spreadsheet would run a name that starts like a formula.
    header = [f"'{name}" if name.startswith(("=", "+", "-", "@")) else name for name in map(printable, table.columns)]
    print(as_json(table) if arguments.json else table.to_csv(index=False, header=header, lineterminator="\n").rstrip())


def quantile_columns(spread: Spread, levels: Sequence[float]) -> pd.DataFrame:
    """With one row of names, as CSV needs."""
    table = spread.quantiles(levels)
    return table.set_axis([f"{name} {100 * level:g}%" for name, level in table.columns], axis=1)


def as_json(result: Any, arguments: Namespace | None = None) -> str:
    """Without the records that models keep, unless `arguments` has --training-data."""
    described = _described(result)
    keeps_records = getattr(arguments, "training_data", False)
    return json.dumps(described if keeps_records else _drop_records(described), allow_nan=False)


def _drop_records(content: Any, in_saved: bool = False) -> Any:
    """`in_saved` is whether `content` is part of a saved model or ranking. Other tables are results, and stay."""
    if isinstance(content, list | tuple):
        return [_drop_records(item, in_saved) for item in content]
    if not isinstance(content, Mapping):
        return content
    in_saved = in_saved or content.get("format") == "dynsift"
    return {
        key: _drop_records(value, in_saved)
        for key, value in content.items()
        if not (in_saved and key in ("record", "holdout") and _is_record(value))
    }


def _is_record(value: Any) -> bool:
    """Whether it is a saved table or a list of them, and not the value of a variable that is named "record"."""
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, Mapping) and ("experiments" in first or "index" in first)


def _described(result: Any) -> Any:
    if isinstance(result, Ranking):
        return {
            "rule": result.rule,
            "best": None if result.objection else result.best.to_dict(),
            "table": _described(result.table),
            "failures": _described(result.failures),
            **({"effects": _described(result.effects.reset_index())} if len(result.effects) else {}),
            **(
                {"coverage": result.coverage._asdict(), "support": _described(result.support.reset_index())}
                if result.coverage
                else {}
            ),
        }
    if isinstance(result, pd.DataFrame):
        rows = result.astype(object).where(result.notna(), None).to_dict("records")
        return plain([{k: v.isoformat() if isinstance(v, pd.Timestamp) else v for k, v in row.items()} for row in rows])
    if isinstance(result, Mapping):
        return {key: _described(value) for key, value in result.items()}
    result = result.item() if isinstance(result, np.generic) else result
    if result is None or isinstance(result, str | int | float):
        return plain(result)
    return result.to_dict() if hasattr(result, "to_dict") else [_described(item) for item in result]
