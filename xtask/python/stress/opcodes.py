"""Pieces of a pickle, each of which leaves one value on the stack."""

import struct
from collections.abc import Iterable, Sequence

NONE = b"N"
# Remember the value on the top of the stack, and push it again.
PUT, GET = b"q\0", b"h\0"
POP = b"0"


def integer(value: int) -> bytes:
    if 0 <= value < 256:
        return b"K" + bytes([value])
    return b"\x8a\x08" + struct.pack("<q", value)


def text(value: str) -> bytes:
    return b"X" + struct.pack("<I", len(value.encode())) + value.encode()


def binary(value: bytes) -> bytes:
    return b"B" + struct.pack("<I", len(value)) + value


def tuple_of(*items: bytes) -> bytes:
    return b"(" + b"".join(items) + b"t"


def integers(values: Iterable[int]) -> bytes:
    return tuple_of(*map(integer, values))


def dict_of(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"(" + b"".join(key + value for key, value in entries) + b"d"


def named(**entries: bytes) -> bytes:
    return dict_of((text(name), value) for name, value in entries.items())


def global_of(name: str) -> bytes:
    module, name = name.rsplit(".", 1)
    return f"c{module}\n{name}\n".encode()


def call(function: str, *arguments: bytes) -> bytes:
    return global_of(function) + tuple_of(*arguments) + b"R"


def instance(**attributes: bytes) -> bytes:
    return call("app.Class") + named(**attributes) + b"b"


def doubled(value: bytes, times: int = 64) -> bytes:
    """Pairs of pairs, with `value` at each of the 2^times leaves."""
    return value + b"2\x86" * times


def storage(kind: str, count: int, key: str = "0") -> bytes:
    parts = text("storage"), global_of(f"torch.{kind}Storage"), text(key), text("cpu"), integer(count)
    return tuple_of(*parts) + b"Q"


def view(
    shape: Sequence[int], strides: Sequence[int] = (), kind: str = "Byte", count: int = 1, key: str = "0"
) -> bytes:
    """Without strides, they are all zero."""
    layout = integer(0), integers(shape), integers(strides or [0] * len(shape))
    return call("torch._utils._rebuild_tensor", storage(kind, count, key), *layout)


def quantized(kind: str, shape: Sequence[int], *quantizer: bytes) -> bytes:
    layout = integer(0), integers(shape), integers([0] * len(shape))
    return call("torch._utils._rebuild_qtensor", storage(kind, 1), *layout, tuple_of(*quantizer))


def sparse(shape: Sequence[int], entries: int) -> bytes:
    parts = view([len(shape), entries], kind="Long"), view([entries], kind="Float"), integers(shape)
    return call("torch._utils._rebuild_sparse_tensor", global_of("torch.sparse_coo"), tuple_of(*parts))


def pickle(root: bytes) -> bytes:
    return b"\x80\x02" + root + b"."
