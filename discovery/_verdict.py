"""What a search's ranking says of itself."""

import math
from collections.abc import Sequence

from ..core._display import share
from ..core._messages import counted
from ..core._ranking import INTERRUPTED, OUT_OF_TIME, Coverage, Verdict
from ._standings import LEADERS, Standings

_RULES = {"bic": "BIC", "aicc": "AICc", "qbic": "QBIC", "qaicc": "QAICc", "mml": "MML", "mdl": "MDL"}
_CLOSE = 2.0  # a gap in BIC or AICc that is not worth more than a mention (Kass and Raftery 1995)
_WIDEST_EQUATIONS = 72


def verdict(standings: Standings, coverage: Coverage, observations: int, remarks: Sequence[str]) -> Verdict:
    rule = f"lowest {_RULES[standings.column]}"
    if standings.by_holdout:
        rule = (
            "best held-out R2" if not standings.promoted else f"{rule} within a standard error of the best held-out R2"
        )
    said = [
        *remarks,
        _covered(coverage),
        _independence(standings, observations),
        *_held_out(standings),
        *_doubts(standings),
    ]
    return Verdict(rule, _shown(standings), tuple(filter(None, said)), coverage=coverage)


def _shown(standings: Standings) -> tuple[str, ...]:
    rows = [entry.row for entry in standings.entries[:LEADERS]]
    widest = {key: max(len(row[key]) for row in rows) for key in ("equations", "forms")}
    brief = widest["equations"] <= max(_WIDEST_EQUATIONS, widest["forms"] / 2)
    told_apart = len({(row.get("roles"), row["forms"]) for row in rows}) == len(rows)
    return (
        *(["roles"] if len({row.get("roles") for row in rows}) > 1 else []),
        "forms" if told_apart and not brief else "equations",
        "parameters",
        standings.column,
        "r2",
        *(["holdout_r2", "seasonal_r2"] if standings.examiner else []),
        "note",
    )


def _covered(coverage: Coverage) -> str:
    fitted, size, complete, stopped = coverage
    opening = {"": "Not exhaustive", OUT_OF_TIME: "Stopped by the time budget", INTERRUPTED: "Interrupted"}[stopped]
    if complete:
        return f"{opening} after every structure was fitted, while the leaders were checked." if stopped else ""
    whole = f" of {size:{',' if size < 10**12 else '.2g'}}" if size else ""
    whole += f" ({fitted / size:.1%})" if size and fitted / size > 0.001 else ""
    return f"{opening}: the search fitted {counted(fitted, 'structure')}{whole}."


def _independence(standings: Standings, observations: int) -> str:
    if standings.memory == 1:
        return ""
    return (
        f"Even the closest fit has autocorrelated residuals, so the {observations:,} observations count as "
        f"{observations / standings.memory:.0f} in comparing models."
    )


def _held_out(standings: Standings) -> list[str]:
    if not standings.examiner:
        return []
    rows = [entry.row for entry in standings.entries if not math.isnan(entry.row["holdout_r2"])]
    if not rows:
        return ["No model was tested on the held-out periods."]
    pick, seasonal = standings.entries[0].row["holdout_r2"], rows[0]["seasonal_r2"]
    scale = ", in logarithms" if "proportional" in standings.examiner.kinds else ""
    how = "each period in turn, refitted without it" if standings.refits else "the held-out record"
    said = [f"Held-out R2 is of free runs over {how}{scale}; {counted(len(rows), 'model')} had that test."]
    if count := standings.examiner.unsimulated_count:
        said.append(f"It leaves out {counted(count, 'row')} that could not be simulated, for lack of a driver.")
    if pick <= seasonal:
        beaten = "every model tested" if max(row["holdout_r2"] for row in rows) <= seasonal else "the pick"
        said.append(f"The seasonal mean wins: its R2 of {share(seasonal)} is better than that of {beaten}.")
    elif standings.by_holdout and pick > seasonal:
        said.append("The pick beats the seasonal mean. It was chosen on these periods, so expect less on new ones.")
    return said


def _doubts(standings: Standings) -> list[str]:
    doubts, best, column = [], standings.entries[0].row, standings.column
    rivals = sum(entry.row[column] < best[column] + _CLOSE for entry in standings.entries[1:])
    if rivals and column != "mdl" and not standings.by_holdout:
        doubts.append(
            f"The record does not tell the pick from {counted(rivals, 'other')} within {_CLOSE:g} of its score."
        )
    if best["r2"] < 0.5:
        doubts.append("Even the pick explains less than half the variance of an output: the space may lack a process.")
    return doubts
