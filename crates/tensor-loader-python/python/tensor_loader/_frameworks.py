"""Tensors as the arrays of another library, which is imported only when it is asked for."""

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native
from ._destinations import TorchDestination
from ._fill import fill
from ._native import Block, Tensor

if TYPE_CHECKING:
    import jax  # type: ignore[import-not-found, unused-ignore]
    import numpy.typing
    import torch

Torch: TypeAlias = Literal["pt", "torch", "pytorch"]
TorchTensor: TypeAlias = "torch.Tensor"
Numpy: TypeAlias = Literal["np", "numpy"]
NumpyArray: TypeAlias = "numpy.typing.NDArray[Any]"
Jax: TypeAlias = Literal["jax", "flax"]
JaxArray: TypeAlias = "jax.Array"

Reader: TypeAlias = Callable[[Sequence[Tensor]], list[Any]]

# For each framework but PyTorch, the function that takes a NumPy array.
_ARRAY_MAKERS = {
    "np": ("numpy", "asarray"),
    "numpy": ("numpy", "asarray"),
    "jax": ("jax.numpy", "asarray"),
    "flax": ("jax.numpy", "asarray"),
    "mlx": ("mlx.core", "array"),
    "tf": ("tensorflow", "convert_to_tensor"),
    "tensorflow": ("tensorflow", "convert_to_tensor"),
    "paddle": ("paddle", "to_tensor"),
}

# Every release of PyTorch takes these through DLPack. The others travel as integers.
_CLASSIC_TYPES = frozenset(
    "uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128".split()  # noqa: SIM905
)


def reader(framework: str, device: object) -> Reader:
    """What reads tensors into the arrays of `framework`, by the names that safetensors has for it."""
    if framework in ("pt", "torch", "pytorch"):
        import torch

        return functools.partial(_read_torch, device=torch.device("cpu" if device is None else device))
    if framework not in _ARRAY_MAKERS:
        raise ValueError(f"{framework!r} is not one of the frameworks pt, {', '.join(_ARRAY_MAKERS)}")
    if device is not None and str(device) != "cpu":
        raise ValueError(f"the device {device!r} needs the framework pt")
    module, function = _ARRAY_MAKERS[framework]
    importlib.import_module(module)
    return functools.partial(_read_through_numpy, module=module, function=function)


def _read_through_numpy(tensors: Sequence[Tensor], module: str, function: str) -> list[Any]:
    make = getattr(importlib.import_module(module), function)
    return [make(block.numpy()) for block in _native.read(tensors)]


def _read_torch(tensors: Sequence[Tensor], device: Any) -> list[Any]:
    import torch
    from torch.utils.dlpack import from_dlpack

    def dtype_of(tensor: Tensor | Block) -> Any:
        if not hasattr(torch, tensor.dtype):
            raise TypeError(f"PyTorch {torch.__version__} has no type {tensor.dtype}")
        return getattr(torch, tensor.dtype)

    def empty(tensor: Tensor, device: Any) -> Any:
        return torch.empty(tensor.shape, dtype=dtype_of(tensor), device=device)

    def adopt(block: Block) -> Any:
        if block.dtype in _CLASSIC_TYPES:
            return from_dlpack(block.dlpack(as_integers=False))
        return from_dlpack(block.dlpack(as_integers=True)).view(dtype_of(block))

    stored = [tensor for tensor in tensors if tensor.has_data]
    if device.type == "cpu":
        results = [adopt(block) for block in _native.read(stored)]
    else:
        results = [empty(tensor, device) for tensor in stored]
        if device.type != "meta":
            fill(list(zip(stored, map(TorchDestination, results), strict=True)))
    rest = iter(results)
    return [next(rest) if tensor.has_data else empty(tensor, "meta") for tensor in tensors]
