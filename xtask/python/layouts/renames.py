"""Turns pairs of names into a few rules, each of which replaces the start of a name.

A rule is as short as the pairs allow, so that it also fits tensors that were not seen: further layers,
biases, scales and the factors of adapters. Of the rules that fit a name, the longest decides.
"""

import collections
import dataclasses
import functools
import itertools
import re

Keys = tuple[str, ...]
Rules = dict[Keys, Keys]
# For the start of each target, the sources that end up there.
Origins = dict[Keys, list[Keys]]


@dataclasses.dataclass(frozen=True)
class Pair:
    source: Keys
    target: Keys
    # A member of a fusion needs no rule, but none may move it out of its target's layer.
    is_loose: bool = False


def keys_of(name: str) -> Keys:
    return tuple(name.split("."))


@functools.cache
def numbers_in(name: str) -> list[str]:
    return re.findall(r"\d+", name)


@functools.cache
def with_marks(name: str, places: tuple[int, ...]) -> str:
    """`name` with `#` for its numbers at `places`."""
    count = itertools.count()
    return re.sub(r"\d+", lambda number: "#" if next(count) in places else number[0], name)


@functools.cache
def key_numbers(name: str) -> list[int]:
    """Which of its numbers are whole keys."""
    spans = enumerate(re.finditer(r"\d+", name))
    return [at for at, n in spans if re.fullmatch(r"\.?\d+\.?", name[max(n.start() - 1, 0) : n.end() + 1])]


def template(pairs: list[tuple[str, str]], free: tuple[int, ...]) -> tuple[str, str] | None:
    """One pair of patterns for all `pairs`, in which the source's numbers at `free` pass to the target."""
    source, target = pairs[0]
    is_varied = len({tuple(numbers_in(each)) for each, _ in pairs}) > 1
    whole = key_numbers(target)
    choices = sorted(
        itertools.combinations(range(len(numbers_in(target))) if is_varied else whole, len(free)),
        key=lambda places: sum(at not in whole for at in places),
    )
    for places in choices:
        # `fc1` and `linear1` are names, unless one side counts them as layers.
        if any(a not in key_numbers(source) and b not in whole for a, b in zip(free, places, strict=True)):
            continue
        pattern = with_marks(target, places)
        if all(
            with_marks(b, places) == pattern
            and [numbers_in(a)[at] for at in free] == [numbers_in(b)[at] for at in places]
            for a, b in pairs
        ):
            return with_marks(source, free), pattern
    return None


def generalized(pairs: set[tuple[str, str]]) -> set[tuple[str, str]]:
    """Writes `#` for each number that passes from source to target unchanged."""
    families = collections.defaultdict(list)
    for pair in sorted(pairs):
        families[re.sub(r"\d+", "#", pair[0])].append(pair)
    return {pattern for family in families.values() for pattern in patterns_of(family)}


def patterns_of(family: list[tuple[str, str]]) -> list[tuple[str, str]]:
    first = family[0][0]
    places = [
        at
        for at in range(len(numbers_in(first)))
        if at in key_numbers(first) or len({numbers_in(source)[at] for source, _ in family}) > 2
    ]
    for count in range(len(places), 0, -1):
        for free in itertools.combinations(places, count):
            groups = collections.defaultdict(list)
            for pair in family:
                groups[with_marks(pair[0], free)].append(pair)
            patterns = [template(group, free) for group in groups.values()]
            if all(patterns):
                return [pattern for pattern in patterns if pattern]
    return family


@functools.cache
def expression(start: Keys) -> re.Pattern[str]:
    return re.compile(re.escape(".".join(start)).replace(r"\#", r"(\d+|#)") + r"(?=\.|$)")


def deciding(rules: Rules, name: str) -> Keys | None:
    fitting = (
        start for start in rules if start[-1].partition("#")[0] in name and expression(start).match(name)
    )
    return max(fitting, key=lambda start: (len(start), -"".join(start).count("#")), default=None)


def apply(rules: Rules, name: str) -> str:
    start = deciding(rules, name)
    match = start and expression(start).match(name)
    if not start or not match:
        return name
    numbers = iter(match.groups())
    return (re.sub("#", lambda _: next(numbers), ".".join(rules[start])) + name[match.end() :]).lstrip(".")


def shortest_rules(pairs: list[Pair], depth: int, inherited: Keys, origins: Origins, rules: Rules) -> None:
    """All `pairs` share their first `depth` keys, which the rules so far turn into `inherited`."""
    start = pairs[0].source[:depth]
    firm = [pair for pair in pairs if not pair.is_loose]
    votes = collections.Counter(
        pair.target[:cut]
        for pair in firm
        if (cut := len(pair.target) - len(pair.source) + depth) >= 0
        and pair.target[cut:] == pair.source[depth:]
    )
    if depth and inherited not in votes:
        for target, _ in sorted(votes.items(), key=lambda vote: (-vote[1], vote[0])):
            keeps_numbers = "".join(target).count("#") == "".join(start).count("#")
            # A rule that pours two layers into one could not be undone for names that were not seen.
            is_alone = all(source[:depth] == start for source in origins.get(target, ()))
            has_strays = any(pair.is_loose and pair.target[: len(target)] != target for pair in pairs)
            if keeps_numbers and is_alone and not has_strays:
                rules[start] = inherited = target
                break
    children = collections.defaultdict(list)
    for pair in pairs:
        if len(pair.source) > depth:
            children[pair.source[depth]].append(pair)
    for key, below in sorted(children.items()):
        shortest_rules(below, depth + 1, (*inherited, key), origins, rules)


def induce(moves: dict[str, str], fixed: set[str], loose: dict[str, str] | None = None) -> Rules:
    """Rules that make all `moves`, and leave each of the `fixed` names that is not moved."""
    if all(source == target for source, target in moves.items()):
        return {}
    wanted = {name: name for name in fixed} | moves
    pairs = [Pair(keys_of(a), keys_of(b)) for a, b in sorted(generalized(set(wanted.items())))]
    pairs += [Pair(blank(a), blank(b), is_loose=True) for a, b in sorted((loose or {}).items())]
    origins: Origins = collections.defaultdict(list)
    moved = {blank(name) for name in moves}
    for pair in pairs:
        for depth in range(len(pair.target)) if blank(".".join(pair.source)) in moved else ():
            origins[pair.target[:depth]].append(pair.source)
    rules: Rules = {}
    shortest_rules(pairs, 0, (), origins, rules)
    # A rule with `#` can also catch a name whose number is spelled out in the pairs.
    for pair in pairs:
        if not pair.is_loose and apply(rules, ".".join(pair.source)) != ".".join(pair.target):
            rules[pair.source] = pair.target
    for source, target in sorted(wanted.items()):
        if apply(rules, source) != target:
            rules[keys_of(source)] = keys_of(target)
    return rules


@functools.cache
def blank(name: str) -> Keys:
    return tuple("#" if key.isdigit() else key for key in name.split("."))
