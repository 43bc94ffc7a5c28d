"""`load`: a state dict in memory of its own."""

import warnings
from typing import Any, overload

from . import _native
from ._frameworks import Jax, JaxArray, Numpy, NumpyArray, Torch, TorchTensor, reader
from ._native import Weights
from ._sources import Source, as_weights


def is_whole_and_empty(weights: Weights) -> bool:
    """The state dict of a module without parameters has nothing to be known by."""
    return not weights and weights.part_of is None


def warn_of_steps(before: Weights, after: Weights) -> None:
    """Warns the user's code of what the silenced steps in between have left out or changed."""
    known = before.notices
    for notice in after.notices:
        if not notice.is_routine and notice not in known:
            warnings.warn(str(notice), stacklevel=3)


@overload
def load(
    path: Source,
    framework: Torch = "pt",
    *,
    dtype: object = None,
    dequantize: bool = False,
    device: object = None,
) -> dict[str, TorchTensor]: ...
@overload
def load(
    path: Source, framework: Numpy, *, dtype: object = None, dequantize: bool = False, device: object = None
) -> dict[str, NumpyArray]: ...
@overload
def load(
    path: Source, framework: Jax, *, dtype: object = None, dequantize: bool = False, device: object = None
) -> dict[str, JaxArray]: ...
@overload
def load(
    path: Source, framework: str, *, dtype: object = None, dequantize: bool = False, device: object = None
) -> dict[str, Any]: ...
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
        framework: `"pt"`, `"np"`, `"jax"`, `"tf"`, `"mlx"` or `"paddle"`.
        dtype: A type of floats or `"auto"`, for `Weights.cast`. Integers, codes and scales keep theirs.
        dequantize: Whether each quantized layer becomes one tensor of its real values.
        device: A device of PyTorch. The model reaches it through a small buffer.
    """
    read = reader(framework, device)
    dtype = dtype if dtype is None or str(dtype) == "auto" else _native.dtype_name(dtype)
    weights = opened = _native.silenced(as_weights(path))
    if dequantize:
        weights = weights.dequantized()
    if not is_whole_and_empty(weights):
        weights = weights.state_dict()
    if dtype is not None:
        weights = weights.cast(dtype)
    warn_of_steps(opened, weights)
    for name, reason in weights.skipped.items():
        warnings.warn(f"{name!r} is left out of the state dict: {reason}", stacklevel=2)

    tensors = list(weights.values())
    lacking = zip(tensors, _native.lack_scales(tensors), strict=True)
    if bare := [tensor.name for tensor, lacks in lacking if lacks]:
        what = f"{len(bare)} quantized tensors, such as {bare[0]!r}, come as bare codes"
        warnings.warn(f"{what}; dequantize=True gives their values", stacklevel=2)
    ties = _native.ties(tensors)
    firsts = list(dict.fromkeys(ties))
    loaded = dict(zip(firsts, read([tensors[first] for first in firsts]), strict=True))
    return {name: loaded[first] for name, first in zip(weights, ties, strict=True)}
