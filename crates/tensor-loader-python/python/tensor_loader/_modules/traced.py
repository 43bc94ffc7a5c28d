"""A lazy tensor that passes for one of PyTorch, so that code which rearranges weights reads none of them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from .. import _native
from .._borrowing import borrowed
from .._destinations import TorchDestination
from .._frameworks import reader
from .._native import Tensor


class Traced(torch.Tensor):
    """Each operation becomes a step of `lazy`. One that has no such step reads its operands, and runs."""

    lazy: Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, lazy: Tensor) -> "Traced":
        traced: Traced = cls._make_wrapper_subclass(
            cls, lazy.shape, dtype=getattr(torch, lazy.dtype), device="cpu"
        )
        traced.lazy = lazy
        return traced

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, operator.overloadpacket.__name__
        if name in _STEPS and operator is not torch.ops.aten.view.dtype:
            operand, *rest = args
            result = _STEPS[name](
                list(map(lazy, operand)) if name in _JOINS else lazy(operand), *rest, **kwargs
            )
            return list(map(Traced, result)) if isinstance(result, list) else Traced(result)
        if operator._schema.is_mutable and isinstance(args[0], Traced):
            raise ValueError(f"{operator} would write to a tensor of the checkpoint")
        read = reader("pt", None)
        args, kwargs = tree_map_only(Traced, lambda each: read([each.lazy])[0], (args, kwargs))
        return operator(*args, **kwargs)


def lazy(tensor: Any) -> Tensor:
    return tensor.lazy if isinstance(tensor, Traced) else borrowed("converted", TorchDestination(tensor))


def _along(tensor: Tensor, dim: int, index: int | slice) -> Tensor:
    return tensor[(*[slice(None)] * (dim % tensor.ndim), index)]


def _transpose(tensor: Tensor, dim0: int, dim1: int) -> Tensor:
    axes = list(range(tensor.ndim))
    axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return tensor.permute(axes)


def _squeeze(tensor: Tensor, dim: int | Sequence[int] | None = None) -> Tensor:
    dims = range(tensor.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = {each % max(tensor.ndim, 1) for each in dims}
    return tensor.reshape([each for axis, each in enumerate(tensor.shape) if each != 1 or axis not in axes])


def _split(tensor: Tensor, sizes: int | Sequence[int], dim: int = 0) -> list[Tensor]:
    length = tensor.shape[dim]
    if isinstance(sizes, int):
        sizes = [min(sizes, length - start) for start in range(0, length, sizes)]
    if sum(sizes) != length:
        raise ValueError(f"an axis of {length} cannot be cut into {list(sizes)}")
    parts, start = [], 0
    for size in sizes:
        parts.append(_along(tensor, dim, slice(start, start + size)))
        start += size
    return parts


def _of_one_type(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    dtype, *others = (getattr(torch, name) for name in {tensor.dtype for tensor in tensors})
    for other in others:
        dtype = torch.promote_types(dtype, other)
    return [tensor.to(dtype) for tensor in tensors] if others else tensors


_JOINS = ("cat", "stack")

# By the names and with the arguments of PyTorch's operators.
_STEPS: dict[str, Callable[..., Any]] = {
    "_to_copy": lambda tensor, dtype=None, **_: tensor if dtype is None else tensor.to(dtype),
    "_unsafe_view": Tensor.reshape,
    "alias": lambda tensor: tensor,
    "cat": lambda tensors, dim=0: _native.concat(_of_one_type(tensors), dim % tensors[0].ndim),
    "clone": lambda tensor, **_: tensor,
    "detach": lambda tensor: tensor,
    "permute": lambda tensor, dims: tensor.permute([dim % tensor.ndim for dim in dims]),
    "select": _along,
    "slice": lambda tensor, dim=0, start=None, end=None, step=1: _along(tensor, dim, slice(start, end, step)),
    "split": _split,
    "split_with_sizes": _split,
    "squeeze": _squeeze,
    "stack": lambda tensors, dim=0: _native.stack(_of_one_type(tensors), dim % (tensors[0].ndim + 1)),
    "t": lambda tensor: tensor.permute(range(tensor.ndim)[::-1]),
    "transpose": _transpose,
    "unbind": lambda tensor, dim=0: [_along(tensor, dim, at) for at in range(tensor.shape[dim])],
    "unsqueeze": lambda tensor, dim: _native.stack([tensor], dim % (tensor.ndim + 1)),
    "view": Tensor.reshape,
}
