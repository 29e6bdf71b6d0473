"""The table that a ranking prints."""

import re
from collections.abc import Sequence
from typing import Any

from ._display import Table, number, share
from ._messages import counted
from ._units import plain_name

_WIDEST = {"note": 44, "forms": 90, "changes": 70, "equations": 110, "model": 90}
_NAME = re.compile(r"`[^`]+`|\w+")
_HEADERS = {"bic": "BIC", "aic": "AIC", "aicc": "AICc", "mdl": "MDL", "r2": "R2", "rt2": "RT2", "yic": "YIC"}
_HEADERS |= {
    "mml": "MML",
    "qbic": "QBIC",
    "qaicc": "QAICc",
    "holdout_r2": "held-out R2",
    "seasonal_r2": "seasonal R2",
    "free_rt2": "free-run RT2",
    "conditional_rt2": "conditional RT2",
}


def table_of_rows(rows: list[dict[str, Any]], shown: Sequence[str], best_index: int | None) -> Table:
    rows = differing_forms(rows) if "forms" in shown else _differing_changes(rows) if "changes" in shown else rows
    rows = _briefer_equations(rows) if "equations" in shown else rows
    cells = [
        [f"{'*' if rank == best_index else ''}{rank}", *(_cell(key, row[key]) for key in shown)]
        for rank, row in enumerate(rows)
    ]
    header = [_HEADERS.get(key, key) for key in shown]
    numeric = [name for name, key in zip(header, shown, strict=True) if not isinstance(rows[0][key], str)]
    return Table(["", *header], cells, ["", *numeric])


def differing_forms(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The forms that all rows share are printed once, with the pick. If that leaves many, each row has its changes."""
    forms = [row["forms"].split(", ") for row in rows]
    shared = set.intersection(*map(set, forms)) if len(rows) > 1 else set()
    texts = [", ".join(form for form in own if form not in shared) for own in forms]
    if len(rows) > 1 and max(map(len, texts)) > _WIDEST["forms"]:
        pick = dict(form.partition("=")[::2] for form in forms[0])
        for rank, own in enumerate(forms[1:], 1):
            dropped = [f"no {place}" for place in pick if not any(form.startswith(f"{place}=") for form in own)]
            texts[rank] = "as 0, but " + ", ".join([*(form for form in own if form not in forms[0]), *dropped])
    return [row | {"forms": text} for row, text in zip(rows, texts, strict=True)]


def _briefer_equations(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Where they are too wide, headers lose their units; if that is not enough, each row has its changes."""
    texts = [row["equations"] for row in rows]
    if max(map(len, texts)) > _WIDEST["equations"]:
        names = set(_NAME.findall(" ".join(texts)))
        plain = {name: plain_name(name.strip("`")) for name in names}
        if len(set(plain.values()) - {""}) == len(names):
            texts = [_NAME.sub(lambda name: plain[name[0]], text) for text in texts]
    if max(map(len, texts)) > _WIDEST["equations"]:
        pick, *others = (text.split("; ") for text in texts)
        texts[1:] = [_beside(pick, own) for own in others]
    return [row | {"equations": text} for row, text in zip(rows, texts, strict=True)]


def _beside(pick: list[str], equations: list[str]) -> str:
    changed = [equation for equation in equations if equation not in pick]
    alike = len(equations) == len(pick) and 0 < len(changed) < len(pick)
    return "as 0, but " + "; ".join(changed) if alike else "; ".join(equations)


def _differing_changes(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Where the pick has many, each other row shows how it differs."""
    pick, *others = (row["changes"].split("; ") for row in rows)
    if len(rows[0]["changes"]) <= _WIDEST["changes"]:
        return rows
    texts = [
        "as 0, but " + "; ".join([*(c for c in own if c not in pick), *(f"not {c}" for c in pick if c not in own)])
        for own in others
    ]
    return [row | {"changes": text} for row, text in zip(rows, [counted(len(pick), "change"), *texts], strict=True)]


def _cell(key: str, value: Any) -> str:
    if key in _WIDEST and len(value) > _WIDEST[key]:
        return value[: _WIDEST[key] - 3] + "..."
    if not isinstance(value, float):
        return str(value)
    if key.endswith(("r2", "rt2")):
        return share(value)
    return f"{value:.1f}" if key in ("bic", "aic", "aicc", "mml", "qbic", "qaicc", "yic") else number(value, 3)
