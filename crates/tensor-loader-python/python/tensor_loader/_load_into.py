"""`load_into`: filling a model."""

from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from . import _borrowing, _native, _nested, _planning
from ._fill import fill
from ._load import warn_of_steps
from ._matching import Rename, best_match
from ._native import Tensor, Weights
from ._sources import Source, as_weights, in_memory
from ._targets import Target, Write, listed, named


class IncompatibleKeys(NamedTuple):
    """What `load_into` passed over, as `load_state_dict` reports it."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class MismatchError(RuntimeError, ValueError):
    """The checkpoint does not fit the model. Nothing has been written."""

    missing_keys: list[str]
    unexpected_keys: list[str]
    misshapen_keys: list[str]


def load_into(
    module_or_state_dict: Any,
    path: Source,
    strict: bool = True,
    *,
    device: object = None,
    rename: Rename | None = None,
) -> IncompatibleKeys:
    """Fills a model, converting, casting and dequantizing as needed. A `DTensor` reads only its shard.

    Args:
        module_or_state_dict: A module of PyTorch, or tensors and NumPy arrays by name, which may be nested.
            Plain values among them, such as a step count, are replaced from the checkpoint's metadata.
            What a module has on the meta device gets memory, and all else is filled in place.
        path: What `open` takes, what it gives, or a dict of tensors or arrays.
        strict: Whether missing and unexpected keys are an error. A misshapen one always is.
        device: Where a module is to end up. By default beside its other parameters, or else on the CPU.
        rename: Gives the new name for each of the checkpoint's, or `None` to leave it out.

    Raises:
        MismatchError: Before anything is written. An error while reading says what it has left.
    """
    target = _target(module_or_state_dict, device)
    values = None
    if (given_values := in_memory(path)) is not None:
        values = {name: leaf.value for name, leaf in _nested.leaves(given_values)}
        path = _borrowing.as_model(values, target.destinations.values())
    weights = _native.silenced(as_weights(path))

    match = best_match(target.destinations, target.matches, weights, rename, target.knows_ties)
    sources = _planning.real_values(match.sources, target.destinations)
    settings = _settings(target, match.weights, values)
    groups = target.tied_names(sources)
    given = {name for group in groups if not sources.keys().isdisjoint(group) for name in group}
    given.update(settings, match.spared, match.failures)
    missing = [name for name in target.leaves if name not in given and not target.may_lack(name)]
    keys = IncompatibleKeys(missing, target.unexpected(match.unused))
    misshapen = _misshapen(target, sources, match.failures)
    _check(keys if strict else IncompatibleKeys([], []), misshapen, match.advice)
    writes = _planning.writes(target, groups, sources, set(missing))
    warn_of_steps(weights, match.weights)
    if _borrowing.is_made_of(weights, target.destinations.values()):
        copies = _borrowing.copies([write.source for write in writes])
        writes = [write._replace(source=copy) for write, copy in zip(writes, copies, strict=True)]

    _write(target, writes)
    for name, value in settings.items():
        target.leaves[name].holder[target.leaves[name].key] = value
    target.finish()
    return keys


def _target(given: Any, device: object) -> Target:
    if hasattr(given, "named_parameters"):
        from ._modules.filling import ModuleTarget

        return ModuleTarget(given, device)
    if not isinstance(given, Mapping):
        raise TypeError(f"expected a module or a state dict, not {type(given).__name__}")
    if device is not None:
        raise ValueError("`device` needs a module: the tensors of a dict are filled where they are")
    return Target(given)


def _settings(target: Target, weights: Weights, values: Mapping[str, Any] | None) -> dict[str, Any]:
    """The new value of each leaf that is no tensor, where the checkpoint has one and it can be set."""
    leaves = {
        name: leaf
        for name, leaf in target.leaves.items()
        if _nested.is_plain(leaf.value) and isinstance(leaf.holder, MutableMapping | list)
    }
    if values is None:
        values = weights.metadata if leaves else {}
    return {
        name: tuple(values[name]) if isinstance(leaf.value, tuple) else values[name]
        for name, leaf in leaves.items()
        if name in values
    }


def _misshapen(target: Target, sources: Mapping[str, Tensor], failures: Mapping[str, str]) -> dict[str, str]:
    return {name: f"{name!r} cannot be made of its parts ({cause})" for name, cause in failures.items()} | {
        name: f"{name!r} is {source.shape} in the checkpoint and {shape} in the model"
        for name, source in sources.items()
        if source.shape != (shape := target.destinations[name].shape)
    }


def _check(keys: IncompatibleKeys, misshapen: dict[str, str], advice: str) -> None:
    complaints = {
        "missing": named(keys.missing_keys),
        "unexpected": named(keys.unexpected_keys),
        "misshapen": listed(list(misshapen.values())),
    }
    if lines := [f"\n  {kind} keys: {items}" for kind, items in complaints.items() if items]:
        if advice and keys.missing_keys:
            lines.append(f"\n{advice}")
        error = MismatchError("the checkpoint does not fit the model" + "".join(lines))
        error.missing_keys, error.unexpected_keys, error.misshapen_keys = *keys, list(misshapen)
        raise error


def _write(target: Target, writes: list[Write]) -> None:
    in_place = [
        piece
        for write in writes
        if write.keeper is not None
        for piece in target.destinations[write.keeper].pieces(write.source)
    ]
    left = "the model is as it was"
    try:
        shards = target.replace(writes)
        names = [write.replaced[0] if write.keeper is None else write.keeper for write in writes]
        left = (
            f"the model is left partly filled, and these may hold old, new or damaged values: {named(names)}"
        )
        fill(in_place + shards)
    except BaseException as error:
        _append(error, left)
        raise


def _append(error: BaseException, text: str) -> None:
    """Adds to the message, and keeps the class. `add_note` is hidden by `str`, and needs Python 3.11."""
    if isinstance(error, OSError) and error.strerror:
        error.strerror += f"; {text}"
    else:
        error.args = ("; ".join(filter(None, [str(error), text])),)
