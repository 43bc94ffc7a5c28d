"""Reading into memory that exists already."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _native
from ._destinations import Destination
from ._native import Tensor

Pair: TypeAlias = tuple[Tensor, Destination]

_BUFFER_BYTES = 32 << 20


def fill(pairs: Sequence[Pair]) -> None:
    """Writes each tensor to a destination of its type and shape, straight into its memory if it can."""
    direct = []
    streamed: dict[type, list[Pair]] = {}
    for source, destination in pairs:
        if source.nbytes == 0:
            continue
        if (memory := destination.memory()) is not None:
            direct.append((source, memory))
        else:
            streamed.setdefault(type(destination), []).append((source, destination))
    _native.read_into(direct)
    for of_one_library in streamed.values():
        _stream(of_one_library)


def _stream(pairs: Sequence[Pair]) -> None:
    """For another device or another layout, which only the destination's own library can write."""
    first = pairs[0][1]
    buffer = first.new_buffer(_BUFFER_BYTES)

    def on_chunk(position: int, offset: int, start: int, stop: int) -> None:
        destination = pairs[position][1]
        values = destination.values_of(buffer[start:stop])
        _assign(destination.array, offset // values.itemsize, values)

    _native.stream([source for source, _ in pairs], buffer.__dlpack__(), on_chunk)


def _assign(array: Any, start: int, values: Any) -> None:
    """Sets the elements of `array` from `start` on, counted in row-major order, whatever its strides."""
    if array.ndim == 0:
        array = array[None]
    row_length = math.prod(array.shape[1:])
    while len(values):
        row, column = divmod(start, row_length)
        if column == 0 and (rows := len(values) // row_length):
            count = rows * row_length
            array[row : row + rows] = values[:count].reshape(rows, *array.shape[1:])
        else:
            count = min(row_length - column, len(values))
            _assign(array[row], column, values[:count])
        start, values = start + count, values[count:]
