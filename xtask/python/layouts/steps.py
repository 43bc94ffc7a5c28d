"""Finds the steps that make the module's tensors of the file's, by trying each on numbered elements."""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

Tensors = list[Any]
Step = tuple[Any, ...]


def unwoven(tensor: Any, axis: int, groups: int) -> Any:
    """Within each of `groups` runs along `axis`: the even indices, then the odd ones."""
    return tensor.unflatten(axis, (groups, -1, 2)).transpose(axis + 1, axis + 2).reshape(tensor.shape)


def joins(parts: Tensors) -> Iterator[tuple[list[Step], Any]]:
    if len(parts) == 1:
        yield [], parts[0]
        return
    for order in itertools.permutations(range(len(parts))):
        for axis in range(parts[0].ndim):
            if len({(part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) == 1:
                yield [("join", axis, order)], torch.cat([parts[at] for at in order], axis)


def turns(whole: Any) -> Iterator[tuple[list[Step], Any]]:
    yield [], whole
    for first, second in itertools.combinations(range(whole.ndim), 2):
        yield [("transpose", first, second)], whole.transpose(first, second)
    for axis in range(whole.ndim):
        if whole.shape[axis] % 2 == 0:
            yield [("unweave", axis)], unwoven(whole, axis, 1)


def cuts(whole: Any, wanted: Tensors) -> Iterator[tuple[list[Step], Tensors]]:
    if len(wanted) == 1:
        yield [], [whole]
        return
    for axis in range(whole.ndim):
        if sum(part.shape[axis] for part in wanted) == whole.shape[axis]:
            for order in itertools.permutations(range(len(wanted))):
                parts = whole.split([wanted[at].shape[axis] for at in order], axis)
                yield [("cut", axis, order)], [parts[order.index(at)] for at in range(len(wanted))]


def heads_between(part: Any, wanted: Any) -> int | None:
    """0 if the two are equal, or else the number of heads within which their rows are reordered."""
    if part.shape != wanted.shape:
        return None
    if torch.equal(part, wanted):
        return 0
    counts = (heads for heads in range(2, 65) if part.shape[0] % (2 * heads) == 0)
    return next((heads for heads in counts if torch.equal(unwoven(part, 0, heads), wanted)), None)


def explain(lists: list[Tensors], is_numbered: bool, wanted: Tensors) -> list[Step] | None:
    """`lists` has the file's tensors, a list for each name; with `is_numbered`, one for each number in it."""
    starts: list[tuple[list[Step], Tensors]] = [([], [each[0] for each in lists])]
    if is_numbered:
        starts = [([("chain",)], [torch.cat(each) for each in lists])]
        if all(len({tensor.shape for tensor in each}) == 1 for each in lists):
            starts.insert(0, ([("stack",)], [torch.stack(each) for each in lists]))
    for start, parts in starts:
        if any(part.ndim != wanted[0].ndim for part in [*parts, *wanted]):
            continue
        for join, whole in joins(parts):
            for turn, turned in turns(whole):
                for cut, results in cuts(turned, wanted):
                    heads = [heads_between(*pair) for pair in zip(results, wanted, strict=True)]
                    if None not in heads:
                        return start + join + turn + cut + ([("rotary", heads)] if any(heads) else [])
    return None


def lengths_by_settings(
    lengths: list[int], settings: dict[str, int], remeasure: Callable[[dict[str, int]], list[int] | None]
) -> list[str] | None:
    """Spells the lengths of unequal parts as products of settings, found by doubling each in turn."""
    factors: list[list[str]] = [[] for _ in lengths]
    for path, value in settings.items():
        if re.search("head", path) and (doubled := remeasure({path: 2 * value})):
            for at, (before, after) in enumerate(zip(lengths, doubled, strict=True)):
                if after > before:
                    factors[at].append(path)
    exact = [
        math.prod(settings[path] for path in each) == n for each, n in zip(factors, lengths, strict=True)
    ]
    if all(exact):
        # Only the proportions matter then, and a shared factor is often left out of the settings.
        shared = set.intersection(*map(set, factors))
        factors = [[path for path in each if path not in shared] for each in factors]
    elif exact.count(False) > 1:
        heads = [path for path in settings if re.search("num_(attention|key_value)_heads", path)]
        for paths in itertools.product(heads, repeat=len(lengths)):
            if len({n / settings[path] for n, path in zip(lengths, paths, strict=True)}) == 1:
                return list(paths)
        return None
    return ["*".join(each) or "1" if fits else "rest" for each, fits in zip(factors, exact, strict=True)]
