"""Existing tensors of PyTorch and arrays of NumPy, behind one face, as things to be written to."""

import sys
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from . import _shards
from ._native import Tensor


class Destination(Protocol):
    array: Any
    """What assignments to slices go to."""
    dtype: str
    shape: tuple[int, ...]
    is_meta: bool
    """Whether it has no memory yet."""
    is_sharded: bool

    def identity(self) -> Hashable:
        """A key that tied weights share."""

    def obstacle(self) -> str | None:
        """Why it cannot be filled in place."""

    def pieces(self, source: Tensor) -> list[tuple[Tensor, "Destination"]]:
        """The parts of it that this process holds, each with the part of `source` that belongs there."""

    def addresses(self) -> range:
        """Those of the host's memory that its elements lie among."""

    def memory(self) -> Any:
        """Its bytes as a DLPack capsule, if they lie row-major in the host's memory. Otherwise `None`."""

    def values_of(self, buffer: Any) -> Any:
        """Bytes from `new_buffer` as elements of its type."""

    def new_buffer(self, size: int) -> Any:
        """Bytes on the host that it can be assigned from."""


def destination(value: object) -> Destination | None:
    """`None` for what is no array. A library that has not been imported cannot have made one."""
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return TorchDestination(value)
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray):
        return NumpyDestination(value)
    return None


class TorchDestination:
    def __init__(self, tensor: Any) -> None:
        self._given = tensor
        self.is_sharded = _shards.is_sharded(tensor)
        self.array = (tensor.to_local() if self.is_sharded else tensor).detach()
        self.dtype = str(tensor.dtype).removeprefix("torch.")
        self.shape = tuple(tensor.shape)
        self.is_meta = bool(self.array.is_meta)

    def identity(self) -> Hashable:
        if self.obstacle():
            return id(self._given)
        # Not the address, which all empty tensors share.
        storage = self.array.untyped_storage()._cdata
        signs = self.array.is_conj(), self.array.is_neg()
        return storage, self.array.storage_offset(), self.array.stride(), self.shape, self.dtype, signs

    def obstacle(self) -> str | None:
        import torch

        if self.array.is_meta:
            return "it is on the meta device, and has no memory; pass the module that it belongs to"
        if self.array.is_quantized or self.array.layout != torch.strided:
            return "it is sparse or quantized"
        if (
            any(
                stride == 0 and length > 1
                for stride, length in zip(self.array.stride(), self.array.shape, strict=True)
            )
            and self.array.numel()
        ):
            return "several of its elements share one place in memory"
        if type(self.array).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            return f"it is a {type(self.array).__name__}, which keeps its values in a way of its own"
        return _shards.obstacle(self._given) if self.is_sharded else None

    def pieces(self, source: Tensor) -> list[tuple[Tensor, Destination]]:
        if not self.is_sharded:
            return [(source, self)]
        return [
            (source[whole], TorchDestination(self.array[local]))
            for whole, local in _shards.boxes(self._given)
        ]

    def addresses(self) -> range:
        if not self.array.is_cpu or self.obstacle():
            return range(0)
        size = self.array.element_size()
        strides = [stride * size for stride in self.array.stride()]
        return _addresses(self.array.data_ptr(), self.array.shape, strides, size)

    def memory(self) -> Any:
        import torch

        array = self.array
        if not array.is_cpu or not array.is_contiguous() or array.is_conj() or array.is_neg():
            return None
        # Autograd must learn of a write that goes past PyTorch.
        torch.autograd.graph.increment_version(array)
        return torch.utils.dlpack.to_dlpack(array.as_strided([array.numel()], [1]).view(torch.uint8))

    def values_of(self, buffer: Any) -> Any:
        return buffer.view(self.array.dtype)

    def new_buffer(self, size: int) -> Any:
        import torch

        return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=self.array.is_cuda)


class NumpyDestination:
    is_meta = is_sharded = False

    def __init__(self, array: Any) -> None:
        self.array = array
        self.dtype = array.dtype.name
        self.shape = array.shape

    def identity(self) -> Hashable:
        return self.array.ctypes.data, self.array.strides, self.shape, self.array.dtype

    def obstacle(self) -> str | None:
        return None if self.array.flags.writeable else "it is read-only"

    def pieces(self, source: Tensor) -> list[tuple[Tensor, Destination]]:
        return [(source, self)]

    def addresses(self) -> range:
        return _addresses(self.array.ctypes.data, self.shape, self.array.strides, self.array.itemsize)

    def memory(self) -> Any:
        if not self.array.flags.c_contiguous or not self.array.dtype.isnative:
            return None
        return self.array.reshape(-1).view("uint8").__dlpack__()

    def values_of(self, buffer: Any) -> Any:
        return buffer.view(self.array.dtype.newbyteorder("="))

    def new_buffer(self, size: int) -> Any:
        import numpy

        return numpy.empty(size, "uint8")


def _addresses(first: int, shape: Sequence[int], strides: Sequence[int], size: int) -> range:
    if 0 in shape:
        return range(0)
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    before, after = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return range(first + before, first + after + size)
