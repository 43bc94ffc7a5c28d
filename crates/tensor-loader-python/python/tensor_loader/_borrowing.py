"""Tensors and arrays as the source of `load_into`, which must not change them as it writes."""

import bisect
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping

from . import _native
from ._destinations import Destination, NumpyDestination, destination
from ._history import lent_arrays
from ._lending import is_array, lent
from ._native import Tensor, Weights
from ._nested import is_plain


def as_model(values: Mapping[str, object], destinations: Iterable[Destination]) -> Weights:
    """The arrays and lazy tensors among `values`. Those that lie within `destinations` are copied first."""
    is_overwritten = _overlaps(destinations)
    tensors = {}
    distinct: dict[Hashable, Tensor] = {}
    for name, value in values.items():
        if isinstance(value, Tensor):
            tensors[name] = value
        elif array := destination(value):
            if (identity := array.identity()) not in distinct:
                distinct[identity] = borrowed(name, array, is_overwritten(array.addresses()))
            tensors[name] = distinct[identity]
        elif is_array(value) and not is_plain(value):
            tensors[name] = lent(name, value)
    return Weights.from_tensors(tensors)


def borrowed(name: str, array: Destination, must_copy: bool = False) -> Tensor:
    """Shares the memory of `array` only if that is row-major and on the host, where overlaps are known."""
    value = array.array
    if isinstance(array, NumpyDestination):
        return lent(name, value.astype(value.dtype, order="C", copy=must_copy or not value.flags.writeable))
    if array.is_meta or array.is_sharded:
        cause = "is on the meta device" if array.is_meta else "is a DTensor; gather it with `full_tensor`"
        raise ValueError(f"{name!r} cannot be read: it {cause}")
    value = value.dequantize() if value.is_quantized else value.to_dense()
    value = value.to("cpu", copy=must_copy).resolve_conj().resolve_neg().contiguous()
    return lent(name, value, is_brief=True)


def is_made_of(weights: Weights, destinations: Collection[Destination]) -> bool:
    """Whether lazy weights read memory that filling `destinations` would change."""
    if not (arrays := [array for each in lent_arrays(weights) if (array := destination(each))]):
        return False
    is_overwritten, identities = _overlaps(destinations), {each.identity() for each in destinations}
    # Addresses are known only on the host.
    return any(is_overwritten(array.addresses()) or array.identity() in identities for array in arrays)


def copies(tensors: list[Tensor]) -> list[Tensor]:
    """Their present values, in memory of their own."""
    return [
        _native.borrow(tensor.name, block.dlpack(block.dtype != "complex128"), block.dtype, None)
        for tensor, block in zip(tensors, _native.read(tensors), strict=True)
    ]


def _overlaps(destinations: Iterable[Destination]) -> Callable[[range], bool]:
    spans = sorted((span.start, span.stop) for each in destinations if (span := each.addresses()))
    furthest_stops = list(itertools.accumulate((stop for _, stop in spans), max))

    def is_overwritten(addresses: range) -> bool:
        starting_before = bisect.bisect_left(spans, (addresses.stop,))
        return starting_before > 0 and furthest_stops[starting_before - 1] > addresses.start

    return is_overwritten
