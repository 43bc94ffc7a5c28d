"""`DType`: the name of a type, which also equals that type of any library."""

from . import _native


class DType(str):
    """Such as `"bfloat16"`, which equals `torch.bfloat16` too. It hashes as its name."""

    __slots__ = ()
    __module__ = "tensor_loader"

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return str.__eq__(self, other)
        # An array or a tensor may be named like a type, and NumPy has types in the other order of bytes.
        if not getattr(other, "isnative", True) or isinstance(other, _native.Tensor):
            return False
        try:
            return str.__eq__(self, _native.dtype_name(other))
        except ValueError:
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return str.__hash__(self)
