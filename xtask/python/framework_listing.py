"""Collects the arrays that a framework reads, as `tensor-loader inspect` must report them."""

import itertools
from typing import Any

import numpy as np

from contents import Array, Contents
from fixtures.arrays import entry


class Listing:
    def __init__(self) -> None:
        self.contents = Contents()
        self.arrays: dict[str, Array] = {}

    def add(self, name: str, value: Any) -> str:
        """Gives the name that it is listed under. Strings become metadata."""
        array = np.asarray(value)
        if array.dtype.kind in "OSU":
            texts = [item.decode() if isinstance(item, bytes) else item for item in array.ravel().tolist()]
            self.contents.metadata[name] = texts if array.ndim else texts[0]
            return name
        spellings = itertools.chain([name], (f"{name}#{number}" for number in itertools.count(2)))
        name = next(spelling for spelling in spellings if spelling not in self.arrays)
        self.arrays[name], self.contents.tensors[name] = array, entry(array)
        return name

    def add_real_values(self, name: str, values: Array) -> None:
        self.contents.tensors[name]["dequantized"] = [float(str(x)) for x in values.astype("float32").flat]
