"""Short names for parameters and choices, whose full names are the paths to them."""

from collections import Counter
from collections.abc import Mapping, Sequence

OPTIONAL = "maybe_"  # starts the last step of the path to a `maybe`
PRESENT, ABSENT = "present", "absent"


def short_names(paths: Sequence[str], taken: set[str]) -> dict[str, str]:
    labels = {path: path.rpartition(".")[2] for path in paths}
    uses = Counter([*labels.values(), *taken])
    for leaf in [leaf for leaf, count in uses.items() if count > 1]:
        rivals = {path: path.split(".")[:-1] for path in paths if labels[path] == leaf and "." in path}
        for suffixes in _suffix_schemes(rivals):
            trial = {path: f"{leaf}_{suffix}" for path, suffix in suffixes.items()}
            if len(set(trial.values()) - taken - set(labels.values())) == len(rivals):
                labels |= trial
                break
        else:
            labels |= {path: path for path in rivals}
    return labels


def short_paths(paths: Sequence[str]) -> dict[str, str]:
    """Each path's last step, or its first and last, or all of it: the briefest that no other shares."""
    options = {path: (path.rpartition(".")[2], f"{path.partition('.')[0]}.{path.rpartition('.')[2]}") for path in paths}
    uses = Counter(option for own in options.values() for option in own)
    return {path: next((option for option in own if uses[option] == 1), path) for path, own in options.items()}


def _suffix_schemes(rivals: Mapping[str, list[str]]) -> list[dict[str, str]]:
    """Ways to tell equally named parameters apart, briefest first."""
    last = {path: steps[-1] for path, steps in rivals.items()}
    numbered = {path: str(number) for number, path in enumerate(rivals, 1)}
    recursive = any(len(set(steps[1:])) < len(steps[1:]) for steps in rivals.values())
    return [
        {path: step.partition("_")[2] or step for path, step in last.items()},
        {path: steps[0] for path, steps in rivals.items()},
        last,
        numbered if recursive else {path: "_".join(steps) for path, steps in rivals.items()},
    ]
