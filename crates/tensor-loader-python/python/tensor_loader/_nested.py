"""Nested dicts and lists, under the names that `open` would give their contents."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Leaf(NamedTuple):
    holder: Any
    key: Any
    value: Any


def leaves(holder: Any, prefix: str = "") -> Iterator[tuple[str, Leaf]]:
    for key, value in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        if isinstance(value, Mapping) or (isinstance(value, list | tuple) and not is_plain(value)):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", Leaf(holder, key, value)


def is_plain(value: object) -> bool:
    """Whether it would be one piece of metadata."""
    if isinstance(value, list | tuple):
        return set(map(type, value)) in ({bool}, {int}, {float}, {str})
    return value is None or isinstance(value, int | float | str | bytes)
