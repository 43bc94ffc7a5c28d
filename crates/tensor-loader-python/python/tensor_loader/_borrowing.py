"""Tensors of PyTorch and arrays of NumPy as lazy tensors, to be read like those of a file."""

import bisect
import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from . import _native
from ._destinations import Destination, NumpyDestination, destination
from ._native import Tensor, Weights


def as_model(values: Mapping[str, object], destinations: Iterable[Destination]) -> Weights:
    """The arrays and lazy tensors among `values`. Those that lie within `destinations` are copied first."""
    spans = sorted((span.start, span.stop) for each in destinations if (span := each.addresses()))
    furthest_stops = list(itertools.accumulate((stop for _, stop in spans), max))

    def is_overwritten(addresses: range) -> bool:
        starting_before = bisect.bisect_left(spans, (addresses.stop,))
        return starting_before > 0 and furthest_stops[starting_before - 1] > addresses.start

    tensors = {}
    distinct: dict[Hashable, Tensor] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            tensors[name] = value
        elif array := destination(value):
            if (identity := array.identity()) not in distinct:
                distinct[identity] = borrowed(name, array, is_overwritten(array.addresses()))
            tensors[name] = distinct[identity]
    return Weights.from_tensors(tensors)


def borrowed(name: str, array: Destination, must_copy: bool = False) -> Tensor:
    """Shares the memory of `array` if that is row-major and on the host."""
    if array.is_meta or array.is_sharded:
        cause = "is on the meta device" if array.is_meta else "is a DTensor; gather it with `full_tensor`"
        raise ValueError(f"{name!r} cannot be read: it {cause}")
    if isinstance(array, NumpyDestination):
        return _of_numpy(name, array.array, must_copy)
    return _of_torch(name, array.array, must_copy)


def _of_numpy(name: str, array: Any, must_copy: bool) -> Tensor:
    # DLPack lends nothing that is read-only.
    copy = must_copy or not array.flags.writeable
    array = array.astype(array.dtype.newbyteorder("="), order="C", subok=False, copy=copy)
    capsule = array.reshape(-1).view("uint8").__dlpack__() if array.size else None
    return _native.borrow(name, array.dtype.name, array.shape, capsule)


def _of_torch(name: str, tensor: Any, must_copy: bool) -> Tensor:
    import torch

    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ValueError(f"{name!r} cannot be read: it is a {type(tensor).__name__}")
    tensor = tensor.to("cpu", copy=must_copy).resolve_conj().resolve_neg().contiguous()
    flat = tensor.as_strided([tensor.numel()], [1])
    capsule = torch.utils.dlpack.to_dlpack(flat.view(torch.uint8)) if tensor.numel() else None
    return _native.borrow(name, _native.dtype_name(tensor.dtype), tuple(tensor.shape), capsule)
