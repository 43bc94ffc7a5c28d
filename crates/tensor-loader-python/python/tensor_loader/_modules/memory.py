"""New tensors for a module: for those on the meta device, and for those that are tied no longer."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import _shards
from .._destinations import TorchDestination
from .._fill import Pair
from .._frameworks import reader
from .._native import Tensor
from . import transformers
from .model import Model


def obstacle(model: Model, name: str, tensor: Any) -> str | None:
    """Why `tensor` cannot be replaced by another."""
    if name not in model.slots or model.slots[name].tensor is not tensor:
        return "a hook makes it for the state dict; call `to_empty` first"
    if tensor.is_meta and model.is_dispatched:
        return "Accelerate has offloaded it, and would put its own values back"
    if _shards.is_sharded(tensor):
        return _shards.obstacle(tensor)
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return f"it is sparse, or a {type(tensor).__name__} that keeps its values in a way of its own"
    return None


def new_dtype(model: Model, name: str, tensor: Any) -> Any:
    # FSDP needs one type for all parameters of a group.
    is_free = name in model.state and not _shards.is_sharded(tensor)
    return (
        torch.float32
        if is_free and transformers.stays_in_float32(model, name, tensor.dtype)
        else tensor.dtype
    )


def renew(model: Model, news: Sequence[tuple[list[str], Tensor]], device: Any) -> list[Pair]:
    """Gives each group of names one new tensor with these values. Shards are returned, still to be filled."""
    plain = [new for new in news if not _shards.is_sharded(model.slots[new[0][0]].tensor)]
    sharded = [new for new in news if _shards.is_sharded(model.slots[new[0][0]].tensor)]
    # Nothing is put into the module until this read has succeeded.
    made = reader("pt", device or _usual_device(model))([source for _, source in plain])
    for names, _ in sharded:
        old = model.slots[names[0]].tensor
        made.append(torch.empty_like(old, device=device or old.device_mesh.device_type))
    for (names, _), new in zip(plain + sharded, made, strict=True):
        put(model, names, _in_role_of(model.slots[names[0]].tensor, new))
    if sharded:
        # As after `to_empty`, FSDP takes up the new shards here, and may move them to pad them.
        model.module._apply(lambda tensor: tensor)
    return [
        piece
        for names, source in sharded
        for piece in TorchDestination(model.slots[names[0]].tensor).pieces(source)
    ]


def put(model: Model, names: Sequence[str], tensor: Any) -> None:
    for name in names:
        setattr(*model.slots[name], tensor)
        if name in model.state:
            model.state[name] = tensor


def _usual_device(model: Model) -> Any:
    return next((each.device for each in model.module.parameters() if not each.is_meta), "cpu")


def _in_role_of(old: Any, new: Any) -> Any:
    if isinstance(old, torch.nn.Parameter):
        new = torch.nn.Parameter(new, requires_grad=old.requires_grad)
    # Libraries keep marks on tensors. This one stops transformers from initializing it later.
    vars(new).update(vars(old), _is_hf_initialized=True)
    return new
