"""Finds which part of a checkpoint, under which names, is meant for a model."""

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from . import _native
from ._destinations import Destination
from ._native import Tensor, Weights

Rename: TypeAlias = Callable[[str], str | None]


class Match(NamedTuple):
    weights: Weights
    sources: dict[str, Tensor]
    """By the model's names."""
    unused: dict[str, str]
    """The checkpoint's other names, each with what the model would call it."""
    failures: Mapping[str, str] = {}
    """The model's names whose parts in the checkpoint do not fit together, each with the cause."""
    spared: Collection[str] = ()
    """The model's names that this kind of checkpoint is not meant to have."""
    advice: str = ""
    """What to do about missing keys."""


Matcher: TypeAlias = Callable[[Weights], Iterable[Match]]


def by_names(weights: Weights, names: Mapping[str, str]) -> Match:
    """`names` says what the checkpoint would call each of the model's."""
    found = {name: theirs for name, theirs in names.items() if theirs in weights}
    used = set(found.values())
    unused = {name: name for name in (*weights, *weights.skipped) if name not in used}
    return Match(weights, {name: weights[theirs] for name, theirs in found.items()}, unused)


def best_match(
    destinations: Mapping[str, Destination],
    matcher: Matcher,
    weights: Weights,
    rename: Rename | None,
    knows_ties: bool,
) -> Match:
    """Takes a quantized checkpoint as it is stored, unless the model has no place for its scales.

    A model that `knows_ties` needs no more than a place for each tensor. For another, a later match may
    supply the names that the file leaves out.
    """

    def fitting(match: Match) -> int:
        shapes = ((destinations[name].shape, source) for name, source in match.sources.items())
        return sum(shape in (source.shape, source.value_shape) for shape, source in shapes)

    def quality(match: Match) -> tuple[int, int]:
        return len(match.sources) + len(match.failures), fitting(match)

    def search(whole: Weights) -> Match:
        parts, failure = _parts(whole)
        best = None
        for part in parts:
            for match in matcher(part if rename is None else _renamed(part, rename)):
                if fitting(match) == len(destinations):
                    return match
                if best is None or quality(match) > quality(best):
                    best = match
                is_placed = not match.unused and not match.failures
                if knows_ties and is_placed and fitting(match) == len(match.sources):
                    break
        assert best is not None
        if failure and whole and not best.sources:
            raise failure
        return best

    stored = search(weights)
    has_same_types = len(stored.sources) == len(destinations) and all(
        source.dtype == destinations[name].dtype for name, source in stored.sources.items()
    )
    if has_same_types or not stored.unused:
        return stored
    return max(stored, search(weights.dequantized()), key=lambda each: (*quality(each), -len(each.weights)))


def _parts(weights: Weights) -> tuple[list[Weights], ValueError | None]:
    """The checkpoint's state dict and then all of it, or else all of it and why it has no state dict."""
    try:
        state = weights.state_dict()
    except ValueError as error:
        if weights.part_of is not None:
            raise
        return [weights], error
    return [state] if list(state) == list(weights) else [state, weights], None


def _renamed(weights: Weights, rename: Rename) -> Weights:
    ask = functools.cache(rename)
    return weights.filtered(lambda name: ask(name) is not None).renamed(lambda name: ask(name) or name)


def by_layouts(weights: Weights, names: Mapping[str, str]) -> Iterator[Match]:
    """What the library's tables make of a model's folder, for a target without rules of its own."""
    for layout in ("transformers", "hub"):
        try:
            arranged = weights.in_layout(layout)
        except ValueError:
            # Such as quantized experts, which are tried again as their real values.
            continue
        yield _without_added_ties(by_names(arranged, names), weights)


def _without_added_ties(match: Match, stored: Weights) -> Match:
    """A name that only a tie supplies is not the checkpoint's, so it needs no place."""
    tie_of = dict(zip(match.weights, _native.ties(list(match.weights.values())), strict=True))
    counted = {tie for name, tie in tie_of.items() if name in stored or name not in match.unused}
    added = {name for name, tie in tie_of.items() if tie in counted and name not in stored}
    return match._replace(unused={key: name for key, name in match.unused.items() if key not in added})
