"""All that can be given where weights are taken."""

import os
from collections.abc import Mapping
from typing import IO, Any, Protocol, TypeAlias

from . import _history, _native, _nested
from ._lending import is_array
from ._native import Weights


class Module(Protocol):
    def state_dict(self) -> Any: ...


Openable: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
Source: TypeAlias = Openable | Weights | Mapping[str, Any] | Module

# What `open` calls a tensor that is all of its file.
_LONE_NAME = "tensor"


def as_weights(source: Source) -> Weights:
    return beside(None, source)


def beside(first: _history.History | None, source: Any) -> Weights:
    """A path is opened with the options of the weights that have the history `first`."""
    if (values := in_memory(source)) is not None:
        return Weights.from_tensors(split(values)[0])
    return source if isinstance(source, Weights) else _native.open(source, **_history.options_of(first))


def in_memory(source: Any) -> Mapping[Any, Any] | None:
    """The dict that a module or an array stands for. `None` for `Weights`, and for what must be opened."""
    if isinstance(source, Weights | str):
        return None
    if is_array(source):
        return {_LONE_NAME: source}
    values = source.state_dict() if hasattr(source, "state_dict") else source
    return values if isinstance(values, Mapping) else None


def split(values: Mapping[Any, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What should be tensors, and the plain values, each under its joined keys."""
    tensors: dict[str, Any] = {}
    plain: dict[str, Any] = {}
    for name, leaf in _nested.leaves(values):
        if name in tensors or name in plain:
            raise ValueError(f"two entries have the name {name!r} once their keys are joined")
        is_tensor = is_array(leaf.value) or not _nested.is_plain(leaf.value)
        (tensors if is_tensor else plain)[name] = leaf.value
    return tensors, plain
