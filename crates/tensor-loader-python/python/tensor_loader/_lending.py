"""The arrays of any library as lazy tensors, without a copy of the whole.

What lies in the host's memory is read where it is. Anything else is fetched a few megabytes at a time.
"""

import functools
import itertools
import math
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, TypeAlias

from . import _native
from ._destinations import NumpyDestination, TorchDestination, destination
from ._native import Tensor

_Index: TypeAlias = tuple[int | slice, ...]

# Integers carry any type through DLPack, also one that it or an old library lacks.
_CARRIERS = {1: "uint8", 2: "int16", 4: "int32", 8: "int64"}
# DLPack's numbers for the first CPU.
_HOST = (1, 0)
# Several threads fetch, but not every device may be used by two at once.
_DEVICE_LOCK = threading.Lock()


class Unshared:
    """A tensor that pickles by value. For another process PyTorch would move it to shared memory."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (pickle.dumps(self.tensor.detach().clone()),)


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or all(
        hasattr(value, name) for name in ("__array__", "shape", "dtype")
    )


def all_lent(values: Mapping[str, Any], *, is_brief: bool = False) -> dict[str, Tensor]:
    """Tied arrays become one tensor under several names."""
    tensors = {}
    distinct: dict[Hashable, Tensor] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            tensors[name] = value
            continue
        # Each tensor keeps its array alive, so no later one can get the same address.
        identity = array.identity() if (array := destination(value)) else id(value)
        if identity not in distinct:
            distinct[identity] = lent(name, value, is_brief=is_brief)
        tensors[name] = distinct[identity]
    return tensors


def lent(name: str, value: Any, *, is_brief: bool = False) -> Tensor:
    """`value` must not change while the result is read.

    PyTorch frees a tensor's memory in `share_memory_` and `resize_`, whoever holds it. So each read looks
    for it anew, unless the loan `is_brief` and ends before the program goes on.
    """
    if not is_array(value):
        raise TypeError(f"{name!r} is a {type(value).__name__}, which is no tensor and no array")
    try:
        match destination(value):
            case TorchDestination() as tensor:
                return _of_torch(name, tensor, value, is_brief)
            case NumpyDestination():
                return _of_numpy(name, value)
            case _:
                return _of_other(name, value)
    except ValueError as error:
        raise ValueError(f"{name!r} cannot be read: {error}") from None


def _of_torch(name: str, given: TorchDestination, origin: Any, is_brief: bool) -> Tensor:
    import torch

    tensor = given.array
    if given.is_meta:
        raise ValueError("it is on the meta device")
    if given.is_sharded:
        raise ValueError("it is a DTensor; gather it with `full_tensor`")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ValueError(f"it is a {type(tensor).__name__}")
    if tensor.is_quantized:
        raise ValueError("its scales would be lost; its `dequantize` gives the real values")
    if tensor.layout != torch.strided:
        warnings.warn(f"the sparse tensor {name!r} is taken as a dense one", stacklevel=2)
        tensor = tensor.to_dense()
    _require_memory(tensor)
    if is_brief and tensor.is_cpu and not tensor.is_conj() and not tensor.is_neg():
        return _of_plain_torch(name, tensor, Unshared(origin))
    return _fetched(name, tensor, _torch_on_host, Unshared(origin) if tensor.is_cpu else origin)


def _require_memory(tensor: Any) -> None:
    if tensor.device.type in ("cpu", "cuda") and tensor.numel():
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in axes)
        if (last + 1) * tensor.element_size() > tensor.untyped_storage().nbytes():
            raise ValueError("its memory has been freed")


def _of_plain_torch(name: str, tensor: Any, origin: Any) -> Tensor:
    import torch

    carrier = _CARRIERS.get(tensor.element_size())
    bits = tensor.view(getattr(torch, carrier)) if carrier else tensor
    return _native.borrow(name, torch.utils.dlpack.to_dlpack(bits), tensor.dtype, origin)


def _torch_on_host(piece: Any) -> Tensor:
    import torch

    _require_memory(piece)
    # This thread does not have the stream on which the values are being computed.
    if piece.is_cuda:
        torch.cuda.synchronize(piece.device)
    return _of_plain_torch("", piece.cpu().resolve_conj().resolve_neg(), None)


def _of_numpy(name: str, array: Any) -> Tensor:
    if "numpy.ma" in sys.modules and sys.modules["numpy.ma"].is_masked(array):
        raise ValueError("its mask would be lost; its `filled` gives a plain array")
    plain = sys.modules["numpy"].asarray(array)
    try:
        return _of_plain_numpy(name, plain, array)
    except BufferError:
        # It runs backwards, has the other order of bytes, or is read-only before NumPy 2.1.
        return _fetched(name, plain, _numpy_on_host, array)


def _of_plain_numpy(name: str, array: Any, origin: Any) -> Tensor:
    dtype = _native.dtype_name(array.dtype)
    if not array.dtype.isnative:
        raise BufferError
    return _native.borrow(name, array.view(_CARRIERS.get(array.itemsize, array.dtype)), dtype, origin)


def _numpy_on_host(piece: Any) -> Tensor:
    import numpy

    array = numpy.asarray(piece)
    return _of_plain_numpy("", array.astype(array.dtype.newbyteorder("="), order="C"), None)


def _of_other(name: str, array: Any) -> Tensor:
    if hasattr(array, "addressable_shards") and len(array.devices()) > 1:
        return _of_shards(name, array)
    if hasattr(array, "__dlpack__"):
        try:
            return _native.borrow(name, array, None, array)
        except (BufferError, RuntimeError, TypeError, ValueError):
            # Producers differ in what they raise for memory that is elsewhere, and JAX misnames a second CPU.
            if not all(hasattr(array, each) for each in ("__getitem__", "shape", "dtype")):
                return _exported_to_host(name, array)
    return _fetched(name, array, _other_on_host, array)


def _of_shards(name: str, array: Any) -> Tensor:
    """An array of JAX on several devices, which cannot be sliced without a plan for the result."""
    shards = {
        tuple(part.start or 0 for part in shard.index): shard.data for shard in array.addressable_shards
    }

    def joined(corners: list[tuple[int, ...]], axis: int) -> Tensor:
        if len(corners) == 1:
            return _of_other(name, shards[corners[0]])
        rows = itertools.groupby(corners, lambda corner: corner[axis])
        return _native.concat([joined(list(row), axis + 1) for _, row in rows], axis)

    if not shards or (whole := joined(sorted(shards), 0)).shape != tuple(array.shape):
        raise ValueError("some of its shards are in other processes")
    return whole


def _other_on_host(piece: Any) -> Tensor:
    if hasattr(piece, "__array__"):
        try:
            return _numpy_on_host(piece)
        except TypeError:
            # CuPy refuses to leave its device this way.
            if not hasattr(piece, "__dlpack__"):
                raise
    return _exported_to_host("", piece)


def _exported_to_host(name: str, array: Any) -> Tensor:
    if array.__dlpack_device__()[0] != _HOST[0]:
        capsule = array.__dlpack__(max_version=(1, 0), dl_device=_HOST, copy=True)
        return _native.borrow(name, capsule, None, array)
    try:
        return _native.borrow(name, array, None, array)
    except BufferError:
        import numpy

        return _of_numpy(name, numpy.from_dlpack(array))


def _fetched(name: str, array: Any, on_host: Callable[[Any], Tensor], origin: Any) -> Tensor:
    shape = tuple(map(int, array.shape))
    return _native.fetched(name, array.dtype, shape, functools.partial(_fetch, array, shape, on_host), origin)


def _fetch(
    array: Any, shape: tuple[int, ...], on_host: Callable[[Any], Tensor], start: int, stop: int
) -> list[Tensor]:
    with _DEVICE_LOCK:
        if stop - start == math.prod(shape):
            return [on_host(array)]
        return [on_host(array[index]) for index in _boxes(shape, start, stop, ())]


def _boxes(shape: tuple[int, ...], start: int, stop: int, outer: _Index) -> Iterator[_Index]:
    """The indices that give the elements from `start` to `stop`, counted in row-major order."""
    row_length = math.prod(shape[1:])
    while start < stop:
        row, column = divmod(start, row_length)
        if column == 0 and (rows := (stop - start) // row_length):
            yield (*outer, slice(row, row + rows))
            start += rows * row_length
        else:
            count = min(row_length - column, stop - start)
            yield from _boxes(shape[1:], column, column + count, (*outer, row))
            start += count
