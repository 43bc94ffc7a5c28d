"""Seeded arrays and tensors without symmetry, so that a wrong order or offset changes a digest."""

import math

import numpy as np
import numpy.typing as npt
import torch
from torch import nn

from oracle import Array

CLASSIC_DTYPES = (
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.complex64, torch.complex128),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool),
)
"""The types with a storage class of their own, which every version of PyTorch saves."""

FLOAT8_NAMES = tuple(f"float8_{x}" for x in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu", "e5m3fnu"))
NEWER_DTYPE_NAMES = (
    *FLOAT8_NAMES,
    *("uint16", "uint32", "uint64", "complex32", "bcomplex32", "float4_e2m1fn_x2"),
    *("bits8", "bits16", "bits1x8", "bits2x4", "bits4x2"),
)

# NumPy promises that this generator's stream never changes.
random = np.random.RandomState(0)


def seed(number: int) -> None:
    random.seed(number)
    torch.manual_seed(number)


def array(dtype: npt.DTypeLike, *shape: int) -> Array:
    result: Array = np.zeros(shape, dtype)
    kind = result.dtype.kind
    if result.dtype.names:
        for field in result.dtype.names:
            result[field] = array(result[field].dtype, *result[field].shape)
    elif kind in "iuV":
        result[...] = np.frombuffer(random.bytes(result.nbytes + 1)[1:], result.dtype).reshape(shape)
    elif kind in "mM":
        result[...] = np.asarray(random.randint(-9000, 90000, shape)).astype(result.dtype)
    elif kind in "US":
        result[...] = np.asarray(random.randint(0, 2000, shape)).astype(result.dtype)
    elif kind == "b":
        result[...] = random.random_sample(shape) < 0.5
    elif kind == "c":
        result[...] = random.standard_normal(shape) + 1j * random.standard_normal(shape)
    else:
        result[...] = random.standard_normal(shape)
    return result


def tensor(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Classic floats are normally distributed; every other type uses all of its bit patterns."""
    if dtype == torch.bool:
        return torch.tensor(array("?", *shape))
    if dtype in CLASSIC_DTYPES and (dtype.is_floating_point or dtype.is_complex):
        return torch.tensor(array("c16" if dtype.is_complex else "f8", *shape)).to(dtype)
    count = math.prod(shape)
    return torch.tensor(array("u1", 8 * count + 8)).view(dtype)[:count].reshape(shape).clone()


def with_holes(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """About half of the elements are zero."""
    keep = tensor(*shape, dtype=torch.bool)
    return torch.where(keep, tensor(*shape, dtype=dtype), torch.zeros((), dtype=dtype))


def scramble(module: nn.Module) -> nn.Module:
    """Replaces PyTorch's initial values, which are partly constant and may depend on the processor."""
    with torch.no_grad():
        for values in module.parameters():
            values.copy_(tensor(*values.shape) * 0.4)
        for values in module.buffers():
            if values.is_floating_point():
                values.copy_(tensor(*values.shape).abs())
    return module
