"""`load_into`: filling a model in place."""

import itertools
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from . import _native
from ._destinations import Destination, destination
from ._fill import fill
from ._load import Source, whole_model
from ._matching import Match, best_match, unexcused
from ._native import Tensor, Weights

_LISTED_KEYS = 20


class IncompatibleKeys(NamedTuple):
    """What `load_into` passed over, as `load_state_dict` reports it."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class MismatchError(RuntimeError, ValueError):
    """The checkpoint does not fit the model. Nothing has been written."""

    missing_keys: list[str]
    unexpected_keys: list[str]
    misshapen_keys: list[str]


class _Leaf(NamedTuple):
    holder: Any
    key: Any
    value: Any


def load_into(module_or_state_dict: Any, path: Source, strict: bool = True) -> IncompatibleKeys:
    """Fills existing tensors in place, casting and dequantizing as needed. A `DTensor` reads only its shard.

    Args:
        module_or_state_dict: A module of PyTorch, or tensors and NumPy arrays by name, which may be nested.
            Plain values among them, such as a step count, are replaced from the checkpoint's metadata.
        path: What `open` takes, or what it gives.
        strict: Whether missing and unexpected keys are an error. A misshapen one always is.

    Raises:
        MismatchError: Before anything is written.
    """
    if isinstance(module_or_state_dict, Mapping):
        module, state = None, module_or_state_dict
    elif hasattr(module_or_state_dict, "named_parameters"):
        module, state = module_or_state_dict, module_or_state_dict.state_dict(keep_vars=True)
    else:
        raise TypeError(f"expected a module or a state dict, not {type(module_or_state_dict).__name__}")
    leaves = dict(_leaves(state, ""))
    destinations = {name: found for name, leaf in leaves.items() if (found := destination(leaf.value))}
    match = _match(destinations, whole_model(path), module)
    sources = {
        name: _values(match.weights[theirs], destinations[name]) for name, theirs in match.names.items()
    }
    settings = _settings({name: leaf for name, leaf in leaves.items() if name not in destinations}, match)

    # One name is enough for tied weights. Of several, the last wins, as in `load_state_dict`.
    name_of = {destinations[name].identity(): name for name in sources}
    tied = {name for name, each in destinations.items() if name not in sources and each.identity() in name_of}
    missing = [name for name in leaves if name not in sources and name not in settings and name not in tied]
    keys = _reportable(missing, match.unused(), module)
    _check(keys if strict else IncompatibleKeys([], []), sources, destinations)

    fill([piece for name in name_of.values() for piece in _pieces(name, sources[name], destinations[name])])
    for name, value in settings.items():
        leaves[name].holder[leaves[name].key] = value
    if module is not None and _is_computed(state, module):
        module.load_state_dict(state)
    return keys


def _leaves(holder: Any, prefix: str) -> Iterator[tuple[str, _Leaf]]:
    """What nested dicts and lists hold, under the names that `open` would give."""
    for key, value in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        if isinstance(value, Mapping) or (isinstance(value, list | tuple) and not _is_plain(value)):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", _Leaf(holder, key, value)


def _is_plain(value: object) -> bool:
    """Whether it would be one piece of metadata."""
    if isinstance(value, list | tuple):
        return set(map(type, value)) in ({bool}, {int}, {float}, {str})
    return value is None or isinstance(value, int | float | str | bytes)


def _match(destinations: dict[str, Destination], weights: Weights, module: object) -> Match:
    """Takes a quantized checkpoint as it is stored, unless the model has no place for its scales."""
    stored = best_match(destinations, weights, module)
    fits = len(stored.names) == len(destinations) and all(
        stored.weights[theirs].dtype == destinations[name].dtype for name, theirs in stored.names.items()
    )
    if fits or not stored.unused():
        return stored
    return max(stored, best_match(destinations, weights.dequantized(), module), key=Match.quality)


def _values(source: Tensor, destination: Destination) -> Tensor:
    return source.dequantized() if source.is_quantized and _native.is_float(destination.dtype) else source


def _settings(leaves: dict[str, _Leaf], match: Match) -> dict[str, Any]:
    """The new value of each leaf that is no tensor, where the checkpoint has one and it can be set."""
    metadata = match.weights.metadata if leaves else {}
    return {
        name: tuple(metadata[name]) if isinstance(leaf.value, tuple) else metadata[name]
        for name, leaf in leaves.items()
        if name in metadata and _is_plain(leaf.value) and isinstance(leaf.holder, MutableMapping | list)
    }


def _reportable(missing: list[str], unexpected: list[str], module: Any) -> IncompatibleKeys:
    """Leaves out what the module's own way of loading would not mind."""
    if module is not None:
        # Checkpoints from before PyTorch 0.4.1 lack this counter of batch normalization.
        missing = [name for name in missing if name.rpartition(".")[2] != "num_batches_tracked"]
    return IncompatibleKeys(
        unexcused(missing, module, "_keys_to_ignore_on_load_missing"),
        unexcused(unexpected, module, "_keys_to_ignore_on_load_unexpected"),
    )


def _check(keys: IncompatibleKeys, sources: dict[str, Tensor], destinations: dict[str, Destination]) -> None:
    misshapen = {
        name: f"{name!r} is {source.shape} in the checkpoint and {destinations[name].shape} in the model"
        for name, source in sources.items()
        if source.shape != destinations[name].shape
    }
    complaints = {
        "missing": list(map(repr, keys.missing_keys)),
        "unexpected": list(map(repr, keys.unexpected_keys)),
        "misshapen": list(misshapen.values()),
    }
    if not any(complaints.values()):
        return
    lines = ["the checkpoint does not fit the model"]
    for kind, items in complaints.items():
        if items:
            more = f" and {len(items) - _LISTED_KEYS} more" if len(items) > _LISTED_KEYS else ""
            lines.append(f"  {kind} keys: {', '.join(items[:_LISTED_KEYS])}{more}")
    error = MismatchError("\n".join(lines))
    error.missing_keys, error.unexpected_keys, error.misshapen_keys = *keys, list(misshapen)
    raise error


def _pieces(name: str, source: Tensor, destination: Destination) -> list[tuple[Tensor, Destination]]:
    if obstacle := destination.obstacle():
        raise ValueError(f"{name!r} cannot be filled in place: {obstacle}")
    if not source.has_data:
        raise ValueError(f"{name!r} has no data in the checkpoint: it was saved from the meta device")
    return destination.pieces(source.to(destination.dtype))


def _is_computed(state: Mapping[str, Any], module: Any) -> bool:
    """Whether some of `state` is not the module's own memory, but extra state or the work of a hook."""
    own = set(map(id, itertools.chain(module.parameters(), module.buffers())))
    return not own.issuperset(map(id, state.values()))
