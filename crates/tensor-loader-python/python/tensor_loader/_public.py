"""All that the package offers."""

from ._checkpoint import Name, Record, torch_load
from ._dtype import DType
from ._load import load
from ._load_into import IncompatibleKeys, MismatchError, load_into
from ._measure import diff, statistics
from ._native import Notice, Tensor, Weights, __version__, concat, natural_sorted, open, scan, stack
from ._progress import show_progress
from ._results import (
    Change,
    Diff,
    Fold,
    Import,
    Inventory,
    LayerCost,
    Pairing,
    QuantizationReport,
    Scan,
    Statistics,
)
from ._safe_open import safe_open
from ._save import save

__all__ = [
    "Change",
    "DType",
    "Diff",
    "Fold",
    "Import",
    "IncompatibleKeys",
    "Inventory",
    "LayerCost",
    "MismatchError",
    "Name",
    "Notice",
    "Pairing",
    "QuantizationReport",
    "Record",
    "Scan",
    "Statistics",
    "Tensor",
    "Weights",
    "__version__",
    "concat",
    "diff",
    "load",
    "load_into",
    "natural_sorted",
    "open",
    "safe_open",
    "save",
    "scan",
    "show_progress",
    "stack",
    "statistics",
    "torch_load",
]
