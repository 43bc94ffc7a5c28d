"""What `tensor-loader inspect` must report for a file. Needs only NumPy, so every environment can use it."""

import dataclasses
import hashlib
from typing import Any

import numpy.typing as npt

Array = npt.NDArray[Any]
Entry = dict[str, Any]
"""One tensor: `dtype`, `shape`, `sha256`, and `dequantized` if it is quantized."""


@dataclasses.dataclass
class Contents:
    tensors: dict[str, Entry] = dataclasses.field(default_factory=dict)
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)
    classes: dict[str, str] = dataclasses.field(default_factory=dict)
    skipped: list[str] = dataclasses.field(default_factory=list)


def numpy_entry(array: Array) -> Entry:
    if array.dtype.kind in "mM":
        array = array.astype("int64")
    little = array if array.dtype.byteorder != ">" else array.astype(array.dtype.newbyteorder("<"))
    digest = hashlib.sha256(little.tobytes()).hexdigest()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "sha256": digest}
