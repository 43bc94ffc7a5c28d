"""Unpickles `Weights` and `Tensor`: opens their source again, and repeats their steps."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from . import _native
from ._lending import Unshared, lent

History: TypeAlias = tuple[Any, str, tuple[Any, ...]]
"""What went before, the name of a step, and its arguments. At the start is `None`, or `Weights`."""

# The steps that are no plain call of a method.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "open": lambda _, source, options: _native.open(source, **options),
    "from_tensors": lambda _, tensors: _native.Weights.from_tensors(tensors),
    "lent": lambda _, name, array: lent(name, array),
    "concat": lambda _, tensors, axis: _native.concat(tensors, axis),
    "stack": lambda _, tensors, axis: _native.stack(tensors, axis),
    "average": lambda first, others, weights: first.average(*others, weights=weights),
}


def replay(history: History) -> Any:
    subject, steps = _unwound(history)
    # The process that took these steps first has been warned of them.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for name, arguments in steps:
            step = _FUNCTIONS.get(name) or getattr(type(subject), name)
            subject = step(subject, *arguments)
    return subject


def options_of(history: History | None) -> dict[str, Any]:
    """Those that the source was opened with."""
    match _unwound(history)[1]:
        case [("open", (_, options)), *_]:
            return dict(options)
        case _:
            return {}


def lent_arrays(weights: _native.Weights) -> Iterator[Any]:
    """The arrays of other libraries that `weights` are made of."""
    pending: list[Any] = [weights]
    # It holds each value, so that no later one gets the same id.
    seen: dict[int, Any] = {}
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        match value:
            case _native.Weights() | _native.Tensor():
                with contextlib.suppress(TypeError):
                    pending.append(value.__reduce__()[1])
            case (None, "lent", (_, array)):
                yield array.tensor if isinstance(array, Unshared) else array
            case tuple() | list():
                pending += value
            case dict():
                pending += value.values()


def _unwound(history: Any) -> tuple[Any, list[tuple[str, tuple[Any, ...]]]]:
    steps = []
    while isinstance(history, tuple):
        history, name, arguments = history
        steps.append((name, arguments))
    return history, steps[::-1]
