"""Makes those values of a tree that need PyTorch or NumPy. The compiled half calls each method by its name.

The arguments come from the file. PyTorch trusts those of its own constructors, so each is checked here unless
the library already has.
"""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import torch

from .._native import Block
from . import storages
from .record import Name, Record, Records


@functools.cache
def _constants() -> dict[str, object]:
    """Names that stand for themselves: PyTorch's constants, and the classes that `weights_only` allows."""
    kinds = (torch.dtype, torch.layout, torch.qscheme, torch.memory_format)
    constants = {f"torch.{name}": value for name, value in vars(torch).items() if type(value) in kinds}
    classes = [collections.OrderedDict, collections.Counter, set, complex, bytearray]
    classes += [torch.Size, torch.device, torch.Tensor, torch.nn.Parameter, *torch._tensor_classes]
    return constants | {f"{each.__module__}.{each.__name__}": each for each in classes}


def _dtype(name: str) -> Any:
    if (dtype := _constants().get(f"torch.{name}")) is None:
        raise TypeError(f"PyTorch {torch.__version__} has no type {name}")
    return dtype


def _require_dense(*parts: Any) -> None:
    for part in parts:
        if not isinstance(part, torch.Tensor) or part.layout != torch.strided or part.is_nested:
            raise ValueError("a part of it is not an ordinary tensor")


class Maker:
    from_dlpack = staticmethod(storages.from_dlpack)
    adopt = staticmethod(storages.adopt)
    ordered_dict = collections.OrderedDict
    counter = collections.Counter
    size = torch.Size
    parameter = torch.nn.Parameter

    def __init__(self, map_location: object, encoding: str | None, errors: str, path: str | None) -> None:
        self._map_location = map_location
        self._encoding, self._errors = encoding, errors
        self._path = path
        self.record = Records()
        self._typed: dict[tuple[int, str, int, int], Any] = {}

    def explain(self, name: str, cause: BaseException) -> BaseException:
        if not isinstance(cause, Exception) or isinstance(cause, MemoryError | ImportError):
            return cause
        place = [self._path, repr(name[:200]) if name else None, str(cause)]
        error = ValueError(": ".join(filter(None, place)))
        error.__cause__ = cause
        return error

    def integer(self, data: bytes) -> int:
        return int.from_bytes(data, "little", signed=True)

    def text(self, data: bytes) -> str | bytes:
        if self._encoding is not None:
            return data if self._encoding == "bytes" else data.decode(self._encoding, self._errors)
        try:
            return data.decode()
        except UnicodeDecodeError:
            return data.decode("latin-1")

    def name(self, name: str) -> object:
        return _constants().get(name, Name(name))

    def device(self, name: str) -> Any:
        try:
            return torch.device(name)
        except RuntimeError:
            # That of a backend which is not installed.
            record = Record("torch.device")
            record.arguments = (name,)
            return record

    def array(self, block: Block, time_type: str | None, is_scalar: bool) -> Any:
        array = block.numpy() if time_type is None else block.numpy().view(time_type)
        return array[()] if is_scalar else array

    def storage(self, whole: Any, dtype: str, start: int, stop: int) -> Any:
        if (key := (id(whole), dtype, start, stop)) not in self._typed:
            part = whole if stop - start == whole.nbytes() else whole[start:stop]
            self._typed[key] = torch.storage.TypedStorage(
                wrap_storage=part, dtype=_dtype(dtype), _internal=True
            )
        return self._typed[key]

    def view(
        self,
        storage: Any,
        dtype: str,
        offset: int,
        shape: list[int],
        strides: list[int],
        signs: Sequence[bool],
    ) -> Any:
        tensor = torch.empty(0, dtype=_dtype(dtype), device=storage.device).set_(
            storage, offset, shape, strides
        )
        if any(signs):
            torch._C._set_conj(tensor, signs[0])
            torch._C._set_neg(tensor, signs[1])
        return tensor

    def meta(self, dtype: Any, shape: Any, strides: Any) -> Any:
        return torch.empty_strided(shape, strides, dtype=dtype, device="meta")

    def moved(self, data: Any, dtype: Any, saved: Any) -> Any:
        data = data if isinstance(data, torch.Tensor) else torch.from_numpy(data)
        _require_dense(data)
        if not isinstance(saved, str | torch.device):
            raise ValueError("its device is not one")
        return data.to(dtype=dtype, device=storages.destination(self._map_location, str(saved)))

    def quantized(
        self,
        storage: Any,
        offset: int,
        shape: Any,
        strides: Any,
        scheme: Any,
        scales: Any,
        zeros: Any,
        axis: int = -1,
    ) -> Any:
        kind = {"dtype": storage.dtype, "device": storage._untyped_storage.device}
        if scheme == torch.per_tensor_affine:
            tensor = torch._empty_affine_quantized(shape, scale=scales, zero_point=zeros, **kind)
        elif scheme in (torch.per_channel_affine, torch.per_channel_affine_float_qparams):
            if isinstance(scales, tuple) and isinstance(zeros, tuple):
                is_whole, device = scheme == torch.per_channel_affine, kind["device"]
                scales = torch.tensor(scales, dtype=torch.double if is_whole else torch.float, device=device)
                zeros = torch.tensor(zeros, dtype=torch.long if is_whole else torch.float, device=device)
            _require_dense(scales, zeros)
            if not 0 <= axis < len(shape) or not scales.numel() == zeros.numel() == shape[axis]:
                raise ValueError("it has not one scale and one zero point for each channel")
            make = torch._empty_per_channel_affine_quantized
            tensor = make(shape, scales=scales, zero_points=zeros, axis=axis, **kind)
        else:
            raise ValueError("its quantization scheme is not supported")
        return tensor.set_(storage._untyped_storage, offset, shape, strides)

    def sparse(self, layout: Any, *parts: Any) -> Any:
        if layout == torch.sparse_coo:
            indices, values, shape, *flag = parts
            _require_dense(indices, values)
            settings = {"is_coalesced": flag[0]} if flag else {}
            make = functools.partial(torch.sparse_coo_tensor, indices, values, shape, **settings)
        else:
            pointers, indices, values, shape = parts
            _require_dense(pointers, indices, values)
            make = functools.partial(
                torch.sparse_compressed_tensor, pointers, indices, values, shape, layout=layout
            )
        return make(device=values.device, check_invariants=not values.is_meta)

    def nested(self, buffer: Any, shapes: Any, strides: Any, offsets: Any) -> Any:
        _require_dense(buffer, shapes, strides, offsets)
        if not all(part.is_contiguous() for part in (buffer, shapes, strides, offsets)):
            raise ValueError("a part of it is not contiguous")
        if shapes.dim() == 2:
            if strides.shape != shapes.shape or offsets.shape != shapes.shape[:1]:
                raise ValueError("it has not one shape, strides and offset for each component")
            for shape, steps, offset in zip(shapes.tolist(), strides.tolist(), offsets.tolist(), strict=True):
                last = offset + sum((length - 1) * step for length, step in zip(shape, steps, strict=True))
                if min([offset, *shape, *steps]) < 0 or (all(shape) and last >= buffer.numel()):
                    raise ValueError("a component reaches past the end of its buffer")
        return torch._nested_view_from_buffer(buffer, shapes, strides, offsets)

    def jagged(self, values: Any, offsets: Any, lengths: Any, axis: int) -> Any:
        _require_dense(values, offsets, *([] if lengths is None else [lengths]))
        if not 1 <= axis <= values.dim():
            raise ValueError("its ragged axis is not one of its axes")
        if not offsets.is_meta:
            counts = offsets.diff() if lengths is None else lengths
            room = values.shape[axis - 1] - offsets[:-1]
            if (offsets < 0).any() or (counts < 0).any() or (counts > room).any():
                raise ValueError("a component reaches past the end of its values")
        return torch.nested.nested_tensor_from_jagged(values.detach(), offsets, lengths, axis).detach()
