"""The interface of `safetensors.safe_open`, for every format."""

from typing import Any, Generic, TypeVar, overload

from ._frameworks import Jax, JaxArray, Numpy, NumpyArray, Reader, Torch, TorchTensor, reader
from ._native import Tensor, Weights
from ._safetensors_errors import as_in_safetensors
from ._sources import Source, as_weights

Array = TypeVar("Array")

# What `get_dtype` answers. A type that safetensors lacks is its own name in capitals.
_TYPE_NAMES = {
    "bfloat16": "BF16",
    "complex64": "C64",
    "float4_e2m1fn_x2": "F4",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e5m2": "F8_E5M2",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Slice(Generic[Array]):
    """A tensor that reads only the part that it is indexed for."""

    def __init__(self, tensor: Tensor, read: Reader) -> None:
        self._tensor, self._read = tensor, read

    def get_shape(self) -> list[int]:
        """The length of each axis. As in safetensors, 4-bit floats count one by one."""
        shape = list(self._tensor.shape)
        if shape and self.get_dtype() == "F4":
            shape[-1] *= 2
        return shape

    def get_dtype(self) -> str:
        """The type as safetensors names it, such as `"BF16"`."""
        return _TYPE_NAMES.get(self._tensor.dtype, self._tensor.dtype.upper())

    def __getitem__(self, index: Any) -> Array:
        array: Array
        with as_in_safetensors():
            try:
                part = self._tensor[index]
            except (TypeError, ValueError):
                # Masks, several lists and negative steps mean what the framework says.
                array = self._read([self._tensor])[0][index]
            else:
                array = self._read([part])[0]
        return array


class safe_open(Generic[Array]):
    """Opens weights lazily, as `safetensors.safe_open` does. Tensors have the names that `open` gives them.

    `backend` is accepted as there, but the way to read is chosen for each read.
    """

    @overload
    def __init__(
        self: "safe_open[TorchTensor]",
        filename: Source,
        framework: Torch,
        device: object = "cpu",
        *,
        backend: str = "mmap",
    ) -> None: ...
    @overload
    def __init__(
        self: "safe_open[NumpyArray]",
        filename: Source,
        framework: Numpy,
        device: object = "cpu",
        *,
        backend: str = "mmap",
    ) -> None: ...
    @overload
    def __init__(
        self: "safe_open[JaxArray]",
        filename: Source,
        framework: Jax,
        device: object = "cpu",
        *,
        backend: str = "mmap",
    ) -> None: ...
    @overload
    def __init__(
        self: "safe_open[Any]",
        filename: Source,
        framework: str,
        device: object = "cpu",
        *,
        backend: str = "mmap",
    ) -> None: ...
    def __init__(
        self, filename: Source, framework: str, device: object = "cpu", *, backend: str = "mmap"
    ) -> None:
        with as_in_safetensors():
            if backend not in ("mmap", "pread"):
                raise ValueError(f"{backend!r} is not one of the backends mmap, pread")
            self._read = reader(framework, device)
            self._opened: Weights | None = as_weights(filename)

    def __enter__(self) -> "safe_open[Array]":
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened = None

    @property
    def _weights(self) -> Weights:
        if self._opened is None:
            with as_in_safetensors():
                raise ValueError("the file is closed")
        return self._opened

    def keys(self) -> list[str]:
        """The names of the tensors, sorted."""
        return sorted(self._weights)

    def offset_keys(self) -> list[str]:
        """The names of the tensors, in file order."""
        return list(self._weights)

    def metadata(self) -> dict[str, str] | None:
        """All that is no tensor, as text. `None` if there is nothing."""
        metadata = self._weights.metadata
        return {name.removeprefix("__metadata__."): str(value) for name, value in metadata.items()} or None

    def get_tensor(self, name: str) -> Array:
        """Reads one tensor."""
        with as_in_safetensors():
            array: Array = self._read([self._weights[name]])[0]
        return array

    def get_tensors(self) -> dict[str, Array]:
        """Reads every tensor, on all cores."""
        with as_in_safetensors():
            return dict(zip(self._weights, self._read(list(self._weights.values())), strict=True))

    def get_slice(self, name: str) -> Slice[Array]:
        """A tensor that is read when it is indexed."""
        with as_in_safetensors():
            return Slice(self._weights[name], self._read)
