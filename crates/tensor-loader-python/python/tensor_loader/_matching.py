"""Finds which part of a checkpoint, under which names, is meant for a model."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from ._native import Weights


class Match(NamedTuple):
    weights: Weights
    names: dict[str, str]
    """For each of the model's names that the weights have, what they call it."""

    def unused(self) -> list[str]:
        used = set(self.names.values())
        return [name for name in (*self.weights, *self.weights.skipped) if name not in used]

    def quality(self) -> tuple[int, int]:
        return len(self.names), -len(self.weights)


def best_match(names: Collection[str], weights: Weights, model: object) -> Match:
    """Tries the checkpoint's state dict, then all of it, and keeps what has the most of `names`."""
    try:
        parts, failure = [weights.state_dict(), weights], None
    except ValueError as error:
        parts, failure = [weights], error
    best = None
    for part in parts:
        for rename in _renamings(names, model):
            match = Match(part, {name: theirs for name in names if (theirs := rename(name)) in part})
            if len(match.names) == len(names):
                return match
            if best is None or len(match.names) > len(best.names):
                best = match
    assert best is not None
    if failure and weights and not best.names:
        raise failure
    return best


def _renamings(names: Collection[str], model: object) -> Iterator[Callable[[str], str]]:
    """The ways in which a checkpoint may spell the model's names, the likeliest first."""
    yield lambda name: name

    # `torch.compile` and `DistributedDataParallel` wrap a model.
    def unwrapped(name: str) -> str:
        name = name.replace("_orig_mod.", "")
        return name.removeprefix("module.") if is_parallel else name

    is_parallel = all(name.replace("_orig_mod.", "").startswith("module.") for name in names)
    yield unwrapped
    # A model of transformers may be saved with or without its head.
    if base := getattr(model, "base_model_prefix", None):
        yield lambda name: unwrapped(name).removeprefix(f"{base}.")
        yield lambda name: f"{base}.{unwrapped(name)}"


def unexcused(names: list[str], model: object, list_of_patterns: str) -> list[str]:
    """Drops the names that a model of transformers says not to mind, in the attribute `list_of_patterns`."""
    patterns = getattr(model, list_of_patterns, None) or ()
    return [name for name in names if not any(re.search(pattern, name) for pattern in patterns)]
