"""Bounds the memory of work on a whole model."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

BATCH_BYTES = 256 << 20


def batches(items: Iterable[Item], size: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Runs of at most `BATCH_BYTES`, or of one item that is larger."""
    batch: list[Item] = []
    total = 0
    for item in items:
        if batch and total + size(item) > BATCH_BYTES:
            yield batch
            batch, total = [], 0
        batch.append(item)
        total += size(item)
    if batch:
        yield batch
