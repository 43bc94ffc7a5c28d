"""Flattens what PyTorch or NumPy loaded into what `tensor-loader inspect` must report for the same file."""

import fractions
import hashlib
import math
import types
from typing import Any

import numpy as np
import torch

from contents import Array as Array
from contents import Contents as Contents
from contents import Entry as Entry
from contents import numpy_entry as numpy_entry

ROOT_TENSOR = "tensor"
ELIDED_ATTRIBUTES = ("_modules", "_parameters", "_buffers")
SCALARS = (bool, int, float, str)


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def tensor_bytes(tensor: torch.Tensor) -> bytes:
    """The logical elements in row-major order, with the conjugate and negative bits applied."""
    if not tensor.numel():
        return b""
    packed = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach().resolve_conj().resolve_neg())
    return bytes(packed.reshape(-1).view(torch.uint8).numpy())


def torch_entry(tensor: torch.Tensor) -> Entry:
    tensor = tensor.detach()
    if tensor.is_quantized:
        return torch_entry(tensor.int_repr()) | {"dequantized": short_floats(tensor.dequantize().numpy())}
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    digest = None if tensor.is_meta else hashlib.sha256(tensor_bytes(tensor)).hexdigest()
    return {"dtype": dtype_name(tensor.dtype), "shape": list(tensor.shape), "sha256": digest}


def short_floats(array: Array) -> list[float]:
    """The flat values, each with the fewest digits that identify its float32."""
    return [float(str(value)) for value in array.astype("float32").flat]


def json_scalar(value: object) -> object:
    """JSON has no NaN or infinity; those are spelled as strings."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def attributes(value: object) -> dict[str, Any] | None:
    """An instance's attributes and slots, or `None` for what is pickled by name or has neither."""
    slots = [name for cls in type(value).__mro__ for name in vars(cls).get("__slots__", ())]
    if isinstance(value, type | types.FunctionType) or not (slots or hasattr(value, "__dict__")):
        return None
    filled = {name: getattr(value, name) for name in slots if name[:2] != "__" and hasattr(value, name)}
    return dict(getattr(value, "__dict__", {})) | filled


def join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def describe(root: object) -> Contents:
    contents = Contents()

    def walk_array(path: str, array: Array, ancestors: frozenset[int]) -> None:
        name = path or ROOT_TENSOR
        if array.dtype.names:
            for field in array.dtype.names:
                walk(join(path, field), array[field], ancestors)
        elif array.dtype.kind == "O":
            walk(path, array.tolist(), ancestors)
        elif array.dtype.kind in "UST":
            text = np.array(array.tolist()).astype(str)
            walk(name, text.ravel().tolist() if array.ndim else str(text), ancestors)
        elif array.dtype.name.startswith(("void", "float128", "complex256")):
            contents.skipped.append(name)
        else:
            contents.tensors[name] = numpy_entry(array)

    def walk(path: str, value: Any, ancestors: frozenset[int]) -> None:
        if id(value) in ancestors:
            return
        ancestors |= {id(value)}
        if isinstance(value, torch.Tensor) and value.is_nested:
            contents.skipped.append(path or ROOT_TENSOR)
        elif isinstance(value, torch.Tensor):
            contents.tensors[path or ROOT_TENSOR] = torch_entry(value)
        elif isinstance(value, np.ndarray):
            walk_array(path, value, ancestors)
        elif isinstance(value, np.generic):
            walk(path, value.item(), ancestors)
        elif value is None or type(value) in SCALARS:
            contents.metadata[path] = json_scalar(value)
        elif isinstance(value, fractions.Fraction):
            walk(path, {"numerator": value.numerator, "denominator": value.denominator}, ancestors)
        elif isinstance(value, dict):
            for key, item in value.items():
                walk(join(path, key), item, ancestors)
        elif isinstance(value, list | tuple):
            kinds = {type(item) for item in value}
            if len(kinds) == 1 and kinds <= set(SCALARS):
                contents.metadata[path] = [json_scalar(item) for item in value]
            else:
                walk(path, dict(enumerate(value)), ancestors)
        elif (state := attributes(value)) is not None:
            contents.classes[path] = f"{type(value).__module__}.{type(value).__qualname__}"
            for key, item in state.items():
                walk(path if key in ELIDED_ATTRIBUTES else join(path, key), item, ancestors)

    walk("", root, frozenset())
    return contents
