"""Decides what is written where, and refuses what cannot be. Nothing is written here."""

from collections.abc import Collection, Hashable, Iterator, Mapping

from . import _native
from ._destinations import Destination
from ._native import Tensor
from ._targets import Target, Write


def real_values(sources: Mapping[str, Tensor], destinations: Mapping[str, Destination]) -> dict[str, Tensor]:
    """Codes stay codes if their scales are loaded too, or if their place is not for floats."""

    def value(name: str, source: Tensor, lacks_scales: bool) -> Tensor:
        wants_floats = lacks_scales and _native.is_float(destinations[name].dtype)
        return source.dequantized() if wants_floats else source.codes()

    lacking = dict(zip(sources, _native.lack_scales(list(sources.values())), strict=True))
    return {name: value(name, source, lacking[name]) for name, source in sources.items()}


def writes(
    target: Target, groups: list[list[str]], sources: Mapping[str, Tensor], missing: Collection[str]
) -> list[Write]:
    """`groups` are the target's tied names."""
    filled, lacking = [], []
    for group in groups:
        if any(name in sources for name in group):
            filled += _by_value(target, group, sources)
        else:
            lacking.append(group)
    filled += target.own_values(lacking, missing)
    filled += _following(target, {name: source for names, source in filled for name in names})

    taken: set[Hashable] = set()
    return [write for names, source in filled for write in _placed(target, names, source, taken)]


def _following(target: Target, source_of: Mapping[str, Tensor]) -> list[tuple[list[str], Tensor]]:
    found: dict[Hashable, tuple[list[str], Tensor]] = {}
    for name, origin in target.followers().items():
        if name not in source_of and origin.name in source_of:
            source = source_of[origin.name].to(target.dtype(origin.name))
            if origin.rows is not None:
                source = _native.stack([source[row] for row in origin.rows], 0)
            found.setdefault(target.destinations[name].identity(), ([], source))[0].append(name)
    return list(found.values())


def _by_value(
    target: Target, group: list[str], sources: Mapping[str, Tensor]
) -> list[tuple[list[str], Tensor]]:
    """One name is enough for tied weights. Several must agree, or be untied."""
    found: list[tuple[list[str], Tensor]] = []
    for name in filter(sources.__contains__, group):
        if not sources[name].has_data:
            raise ValueError(f"{name!r} has no data in the checkpoint: it was saved from the meta device")
        for names, source in found:
            if _agree(source, sources[name], target.destinations[name], target.dtype(name)):
                names.append(name)
                break
        else:
            found.append(([name], sources[name]))
    found[0][0].extend(name for name in group if name not in sources)
    if len(found) > 1:
        target.untie([names for names, _ in found])
    return found


def _agree(a: Tensor, b: Tensor, destination: Destination, dtype: str) -> bool:
    """A rank compares only its own shard."""
    if _native.ties([a, b]) == [0, 0]:
        return True
    pieces = zip(destination.pieces(a.to(dtype)), destination.pieces(b.to(dtype)), strict=True)
    return all(_native.are_equal(of_a, of_b) for (of_a, _), (of_b, _) in pieces)


def _placed(target: Target, names: list[str], source: Tensor, taken: set[Hashable]) -> Iterator[Write]:
    """Fills the first of their tensors that has memory and is not `taken`, and ties the others to it."""
    tensors: dict[Hashable, list[str]] = {}
    for name in names:
        tensors.setdefault(target.destinations[name].identity(), []).append(name)
    if len(tensors) > 1 and any(target.destinations[name].is_sharded for name in names):
        # Each belongs to whatever has sharded it, so they get the same values and stay apart.
        for each in tensors.values():
            yield from _placed(target, each, source, taken)
        return

    keeper, replaced = None, []
    for identity, (name, *others) in tensors.items():
        found = target.destinations[name]
        if keeper is None and not found.is_meta and identity not in taken:
            if obstacle := found.obstacle():
                raise ValueError(f"{name!r} cannot be filled in place: {obstacle}")
            keeper = name
            taken.add(identity)
        else:
            replaced += [name, *others]
    for name in replaced:
        target.require_replaceable(name, target.destinations[name])
    yield Write(source.to(target.dtype(keeper or names[0])), keeper, replaced)
