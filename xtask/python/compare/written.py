"""Digests of written files, as NumPy and safetensors read them back."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np

from compare.harness import digest, elements, listing


def read_back(path: Path) -> str:
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return digest(records(archive.items()))
    import safetensors.torch

    return digest(records(safetensors.torch.load_file(path).items()))


def records(tensors: Iterable[tuple[str, Any]]) -> Iterator[bytes]:
    for name, tensor in tensors:
        yield listing(name, tensor.dtype, tensor.shape) + b" %d" % crc32(elements(tensor))
