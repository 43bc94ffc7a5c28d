"""Signs of whether a tensor holds values, or only the memory that `to_empty` gave it."""

from typing import Any

import torch

from .._destinations import TorchDestination
from .model import Model


def was_written(tensor: Any) -> bool:
    """Whether it is known to have been initialized, trained or loaded. A `deepcopy` forgets that."""
    if tensor.is_meta:
        return False
    is_loaded = vars(tensor).get("_is_hf_initialized", False)
    return bool(is_loaded or (not tensor.is_inference() and tensor._version > 0))


def is_working(model: Model) -> bool:
    """Whether all matrices of the core were written. Vectors are often made with their values."""
    tensors = (model.state.get(name) for name in model.core_names)
    return all(was_written(each) for each in tensors if isinstance(each, torch.Tensor) and each.ndim > 1)


def magnitude(tensor: Any) -> float:
    """The largest in this rank's shard, or NaN."""
    array = TorchDestination(tensor).array.detach()
    values = array if array.is_complex() else array.float()
    return float(values.abs().max()) if values.numel() else 0.0
