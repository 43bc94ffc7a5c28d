"""`load`: a state dict in memory of its own."""

import os
import warnings
from typing import IO, Any, TypeAlias

from . import _native
from ._frameworks import reader
from ._native import Tensor, Weights

Source: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Weights


def as_weights(source: Source) -> Weights:
    return source if isinstance(source, Weights) else _native.open(source)


def whole_model(source: Source) -> Weights:
    weights = as_weights(source)
    if weights.part_of is not None:
        raise ValueError(weights.part_of)
    return weights


def load(
    path: Source,
    framework: str = "pt",
    *,
    dtype: object = None,
    dequantize: bool = False,
    device: object = None,
) -> dict[str, Any]:
    """Reads a model's state dict, on all cores. Tied weights are one tensor under several names.

    Args:
        path: What `open` takes, or what it gives, such as `open(path).subtree("ema")`.
        framework: `"pt"` for PyTorch's tensors, or `"np"` for NumPy's arrays.
        dtype: The type for the floating-point tensors. Integers and quantized codes keep theirs.
        dequantize: Whether each quantized layer becomes one tensor of its real values.
        device: A device of PyTorch. The model reaches it through a small buffer.
    """
    read = reader(framework, device)
    dtype = None if dtype is None else _native.dtype_name(dtype)
    weights = whole_model(path)
    if dequantize:
        weights = weights.dequantized()
    if weights:
        weights = weights.state_dict()
    for name, reason in weights.skipped.items():
        warnings.warn(f"{name!r} is left out of the state dict: {reason}", stacklevel=2)
    tensors = list(weights.values())
    if dtype is not None:
        tensors = [tensor.to(dtype) if _holds_floats(tensor) else tensor for tensor in tensors]

    ties = _native.ties(tensors)
    firsts = list(dict.fromkeys(ties))
    loaded = dict(zip(firsts, read([tensors[first] for first in firsts]), strict=True))
    return {name: loaded[first] for name, first in zip(weights, ties, strict=True)}


def _holds_floats(tensor: Tensor) -> bool:
    return _native.is_float(tensor.dtype) and not tensor.is_quantized
