"""What `load_into` fills. This is a dict of arrays; `_modules.filling` adds what a module needs."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from . import _nested
from ._destinations import Destination, destination
from ._fill import Pair
from ._matching import Match, by_layouts, by_names
from ._native import Tensor, Weights

_LISTED = 20


def listed(items: Sequence[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if len(items) > _LISTED else "")


def named(names: Sequence[str]) -> str:
    return listed(list(map(repr, names)))


class Write(NamedTuple):
    """One tensor of the filled model."""

    source: Tensor
    keeper: str | None
    """The name whose memory is filled in place. `None` if it needs new memory."""
    replaced: list[str]
    """The names that hold another tensor so far, and are to hold this one."""


class Origin(NamedTuple):
    """Where in the model a tensor's values come from."""

    name: str
    rows: Sequence[int] | None = None


class Target:
    knows_ties = False
    """Whether it can tell by itself which names a checkpoint leaves out as tied."""

    def __init__(self, state: Mapping[Any, Any]) -> None:
        self.leaves = dict(_nested.leaves(state))
        self.destinations = {
            name: found for name, leaf in self.leaves.items() if (found := destination(leaf.value))
        }

    def matches(self, weights: Weights) -> Iterator[Match]:
        """The ways in which `weights` may be meant for it, the likeliest first."""
        yield by_names(weights, {name: name for name in self.destinations})
        # `torch.compile` and `DistributedDataParallel` wrap a model.
        names = {name: name.replace("_orig_mod.", "") for name in self.destinations}
        if all(theirs.startswith("module.") for theirs in names.values()):
            names = {name: theirs.removeprefix("module.") for name, theirs in names.items()}
        yield by_names(weights, names)
        yield from by_layouts(weights, names)

    def tied_names(self, sources: Mapping[str, Tensor]) -> list[list[str]]:
        """All its names, in groups that are to have one tensor."""
        groups: dict[Hashable, list[str]] = {}
        for name, each in self.destinations.items():
            groups.setdefault(each.identity(), []).append(name)
        return list(groups.values())

    def untie(self, groups: list[list[str]]) -> None:
        """Agrees that these groups of tied names each get a tensor of their own, or raises."""
        raise ValueError(
            f"{named([group[0] for group in groups])} are one tensor in the model, but differ in the "
            "checkpoint; untie them, or leave one out with `rename`"
        )

    def may_lack(self, name: str) -> bool:
        """Whether its own way of loading would not mind a checkpoint without `name`."""
        return False

    def unexpected(self, unused: Mapping[str, str]) -> list[str]:
        """Those of a match's unused names that its own way of loading would mind."""
        return list(unused)

    def dtype(self, name: str) -> str:
        """The type that `name` is to have."""
        return self.destinations[name].dtype

    def own_values(
        self, lacking: list[list[str]], missing: Collection[str]
    ) -> list[tuple[list[str], Tensor]]:
        """What it computes itself. `lacking` are the groups without a source; `missing` get reported."""
        return []

    def followers(self) -> dict[str, Origin]:
        """Names that are to have the values of another, unless the checkpoint has their own."""
        return {}

    def require_replaceable(self, name: str, found: Destination) -> None:
        raise ValueError(f"{name!r} cannot be filled in place: {found.obstacle()}")

    def replace(self, writes: list[Write]) -> list[Pair]:
        """Gives the replaced names their tensors, and returns what is left to fill of those."""
        return []

    def finish(self) -> None:
        """Runs when all is written."""
