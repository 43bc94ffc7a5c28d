"""`diff` and `statistics`, of whatever stands for weights."""

from . import _native
from ._results import Diff, Statistics
from ._sources import Source, as_weights


def diff(
    a: Source,
    b: Source,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    ignore_dtype: bool = False,
    dequantize: bool = False,
) -> Diff:
    """Compares the tensors that have the same name, through a small buffer.

    Args:
        a: What `open` takes or gives, a dict of tensors or arrays, or a module.
        b: The same. Two values are equal if `abs(a - b) <= atol + rtol * abs(b)`, or if both are NaN.
        atol: The absolute tolerance.
        rtol: The tolerance relative to the value in `b`.
        ignore_dtype: Whether tensors of different types are equal if their values are.
        dequantize: Whether each quantized layer counts by its real values, whatever their type.
    """
    a, b = as_weights(a), as_weights(b)
    if dequantize:
        a, b = a.dequantized(), b.dequantized()
    # The library would do so too, but the tensors of the result would then not know their steps.
    return _native.diff(a.named_like(b), b.named_like(a), atol, rtol, ignore_dtype or dequantize)


def statistics(source: Source) -> dict[str, Statistics]:
    """The range, the mean and the NaNs of each tensor that has data and numbers, from one pass."""
    return as_weights(source).statistics()
