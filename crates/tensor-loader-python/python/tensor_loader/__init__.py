"""Opens any model's weights, executing nothing. PyTorch and NumPy are imported only when needed."""

from ._load import load
from ._load_into import IncompatibleKeys, MismatchError, load_into
from ._native import Notice, Tensor, Weights, __version__, open
from ._safe_open import safe_open

__all__ = [
    "IncompatibleKeys",
    "MismatchError",
    "Notice",
    "Tensor",
    "Weights",
    "__version__",
    "load",
    "load_into",
    "open",
    "safe_open",
]
