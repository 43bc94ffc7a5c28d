"""The Python peers, with the command line of the Rust ones. Imports are timed only for `convert`.

usage: python -m compare.peers PEER check WORKLOAD PATH
       python -m compare.peers torch-mmap convert SOURCE TARGET

A peer is a library and its settings, such as `torch-mmap`. The setting `huge` is PyTorch's switch for huge
pages, with mmap where the format allows it.
"""

import collections
import gc
import io
import os
import pickle
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from compare.harness import Work, check_and_time, elements, leaves, listing, output_beside

CT2_TYPES = ("<f4", "i1", "<i2", "<i4", "<f2")


def tensor_work(run: Callable[[], tuple[list[Any], object]]) -> Work:
    """`run` returns its tensors with their source, so that freeing that is not timed."""
    return Work(run, lambda result: map(elements, result[0]))


def listing_work(run: Callable[[], dict[str, Any]]) -> Work:
    def describe() -> tuple[list[Any], object]:
        tensors = run()
        return [(name, tensor.dtype, tensor.shape) for name, tensor in tensors.items()], tensors

    return Work(describe, lambda result: (listing(*entry) for entry in result[0]))


def torch_workloads(path: Path, settings: list[str]) -> dict[str, Work]:
    import torch

    trusting = "trusting" in settings
    mmap = "mmap" in settings or ("huge" in settings and not trusting)
    device = "meta" if "meta" in settings else None

    def load() -> Any:
        if path.suffix == ".npy":
            return {"tensor": torch.from_numpy(np.load(path, mmap_mode="c" if mmap else None))}
        return torch.load(path, weights_only=not trusting, mmap=mmap, map_location=device)

    def own(tensor: Any) -> Any:
        return tensor.clone(memory_format=torch.contiguous_format) if mmap else tensor.contiguous()

    def each(finish: Callable[[Any], Any]) -> tuple[list[Any], object]:
        tensors = load()
        return [finish(tensor) for tensor in tensors.values()], tensors

    return {
        "open": listing_work(load),
        "load": tensor_work(lambda: each(own)),
        "cast": tensor_work(lambda: each(torch.Tensor.float)),
    }


def numpy_workloads(path: Path, workload: str) -> dict[str, Work]:
    def members() -> dict[str, Any]:
        with np.load(path) as archive:
            return dict(archive)

    def load() -> tuple[list[Any], object]:
        arrays = [np.load(path)] if path.suffix == ".npy" else list(members().values())
        return [np.ascontiguousarray(array) for array in arrays], arrays

    arrays = {} if workload == "load" else members()
    return {
        "load": tensor_work(load),
        "write": Work(lambda: np.savez(output_beside(path), **arrays)),
        "compress": Work(lambda: np.savez_compressed(output_beside(path), **arrays)),
    }


def safetensors_workloads(path: Path) -> dict[str, Work]:
    import safetensors.torch

    def describe() -> list[Any]:
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            return [(name, (part := file.get_slice(name)).get_dtype(), part.get_shape()) for name in names]

    def load() -> tuple[list[Any], object]:
        mapped = safetensors.torch.load_file(path)
        return [tensor.clone() for tensor in mapped.values()], mapped

    return {
        "open": Work(describe, lambda entries: (listing(*entry) for entry in entries)),
        "load": tensor_work(load),
    }


class InertUnpickler(pickle.Unpickler):
    """CPython's C unpickler, with PyTorch's constructors replaced by ones that keep their arguments."""

    persistent_load = staticmethod(tuple)

    def find_class(self, module: str, name: str) -> Any:
        return collections.OrderedDict if name == "OrderedDict" else lambda *arguments: arguments


def pickle_workloads(path: Path) -> dict[str, Work]:
    data = path.read_bytes()
    gc.disable()
    return {
        "pickle": Work(lambda: InertUnpickler(io.BufferedReader(io.BytesIO(data), 1 << 20)).load(), leaves)
    }


def ct2_variables(data: Any) -> dict[str, Any]:
    """Views of the variables in the bytes of a version 6 model.bin."""
    offset = 0

    def take(layout: str) -> tuple[Any, ...]:
        nonlocal offset
        fields = struct.unpack_from("<" + layout, data, offset)
        offset += struct.calcsize("<" + layout)
        return fields

    def text() -> str:
        return str(take(f"{take('H')[0] - 1}sx")[0], "utf-8")

    _version, _spec, (_revision, count) = take("I"), text(), take("II")
    variables: dict[str, Any] = {}
    for _ in range(count):
        name = text()
        *shape, type_id, size = take(f"{take('B')[0]}IBI")
        variables[name] = np.ndarray(shape, CT2_TYPES[type_id], data, offset)
        offset += size
    return variables


def ct2_workloads(path: Path) -> dict[str, Work]:
    """NumPy at its best: maps the file, and widens and divides in one pass."""

    def variables() -> dict[str, Any]:
        return ct2_variables(np.memmap(path, mode="r"))

    def real(values: Any, scale: Any) -> Any:
        if scale is None:
            return np.asarray(values, np.float32)
        return np.divide(values, scale[:, None], dtype=np.float32)

    def cast() -> tuple[list[Any], object]:
        found = variables()
        names = (name for name in found if not name.endswith("_scale"))
        return [real(found[name], found.get(name + "_scale")) for name in names], found

    return {"open": listing_work(variables), "cast": tensor_work(cast)}


def prepare(peer: str, workload: str, path: Path) -> Work:
    library, *settings = peer.split("-")
    if "huge" in settings:
        os.environ["THP_MEM_ALLOC_ENABLE"] = "1"
    libraries: dict[str, Callable[[], dict[str, Work]]] = {
        "torch": lambda: torch_workloads(path, settings),
        "numpy": lambda: numpy_workloads(path, workload),
        "safetensors": lambda: safetensors_workloads(path),
        "pickle": lambda: pickle_workloads(path),
        "ct2": lambda: ct2_workloads(path),
    }
    return libraries[library]()[workload]


def convert(source: str, target: str) -> None:
    import safetensors.torch
    import torch

    safetensors.torch.save_file(torch.load(source, weights_only=True, mmap=True), target)


def main() -> None:
    match sys.argv[1:]:
        case [peer, "check", workload, path]:
            check_and_time(prepare(peer, workload, Path(path)), Path(path))
        case ["torch-mmap", "convert", source, target]:
            convert(source, target)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
