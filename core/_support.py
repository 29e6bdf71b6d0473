"""How strongly a ranking backs each process and form."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import pandas as pd

from ._labels import ABSENT, OPTIONAL, PRESENT

# The path to each choice that made a structure, with the option taken.
Choices = Sequence[tuple[str, str]]


def support_table(models: Sequence[tuple[Choices, float]]) -> pd.DataFrame:
    """`models` are choices with a weight, best first. A process that a model lacks counts as absent from it."""
    held = [_forms(choices) for choices, _ in models]
    total, rows = sum(weight for _, weight in models), []
    for process in {process: None for forms in held for process in forms}:
        weights: dict[str, float] = defaultdict(float)
        ranks: dict[str, int] = {}
        taken = [forms.get(process, ABSENT) for forms in held]
        for rank, (form, (_, weight)) in enumerate(zip(taken, models, strict=True)):
            weights[form] += weight
            ranks.setdefault(form, rank)
        counts = Counter(taken)
        for form in sorted(weights, key=lambda form: -weights[form]):
            rows.append((process, form, weights[form] / total if total else float("nan"), ranks[form], counts[form]))
    return pd.DataFrame(rows, columns=["process", "form", "support", "best_rank", "models"]).set_index(
        ["process", "form"]
    )


def _forms(choices: Choices) -> dict[str, str]:
    """By process. A `maybe` is listed only where it holds no process of its own name."""
    forms = {}
    for path, option in choices:
        head, _, last = path.rpartition(".")
        if not last.startswith(OPTIONAL) or option not in (PRESENT, ABSENT):
            forms[path] = option
        elif option == PRESENT:
            forms[f"{head}.{last.removeprefix(OPTIONAL)}"] = option
    return forms
