"""Puts the storages of a checkpoint where `map_location` and `mmap` want them."""

import mmap
import os
import sys
from collections.abc import Mapping
from typing import Any

import torch

from .._batches import batches
from .._native import Checkpoint

# The public function is a wrapper in Python, which would double the cost of a small tensor.
from_dlpack = getattr(torch._C, "_from_dlpack", torch.utils.dlpack.from_dlpack)


def adopt(capsule: object) -> Any:
    """The untyped storage for a capsule of bytes, or an empty one."""
    return (
        torch.UntypedStorage(0, device="cpu") if capsule is None else from_dlpack(capsule).untyped_storage()
    )


def destination(map_location: Any, saved: str) -> str | None:
    """The device for what was saved on `saved`. `None` if a function decides."""
    if map_location is None:
        return saved
    if isinstance(map_location, Mapping):
        return str(map_location.get(saved, saved))
    if isinstance(map_location, str | bytes | torch.device):
        return map_location.decode() if isinstance(map_location, bytes) else str(map_location)
    if not callable(map_location):
        raise TypeError(f"map_location is a device, a dict or a function, not {type(map_location).__name__}")
    return None


def is_mapped_by_default() -> bool:
    """PyTorch's own setting, which cannot have been changed unless its module was imported."""
    settings = sys.modules.get("torch.utils.serialization.config")
    return settings is not None and bool(settings.load.mmap)


def placed(checkpoint: Checkpoint, map_location: Any, mapped_path: str | None) -> list[Any] | None:
    """All storages, or `None` if they simply belong in the host's memory."""
    devices = {saved: destination(map_location, saved) for saved in checkpoint.devices()}
    if mapped_path is None and all(device == "cpu" for device in devices.values()):
        return None
    saved = checkpoint.storages()
    storages: list[Any] = [None] * len(saved)

    def restore(position: int, storage: Any) -> None:
        device = saved[position][1]
        moved = map_location(storage, device) if devices[device] is None else None
        if moved is None:
            moved = torch.serialization.default_restore_location(storage, devices[device] or device)
        storages[position] = moved

    offsets = checkpoint.offsets() if mapped_path is not None else [None] * len(saved)
    whole = _map(mapped_path) if mapped_path is not None else None
    unread = []
    for position, ((size, device), offset) in enumerate(zip(saved, offsets, strict=True)):
        if devices[device] == "meta":
            storages[position] = torch.UntypedStorage(size, device="meta")
        elif whole is not None and offset is not None:
            restore(position, whole[offset : offset + size])
        else:
            unread.append(position)
    # Those that leave the host are never all in it at once.
    for batch in batches(unread, lambda position: saved[position][0]):
        for position, capsule in zip(batch, checkpoint.read(batch), strict=True):
            restore(position, adopt(capsule))
    return storages


def _map(path: str) -> Any:
    if not os.path.isfile(path):
        raise ValueError("mmap=True needs the path of a file")
    flags = getattr(torch.serialization, "get_default_mmap_options", lambda: None)()
    is_shared = flags is not None and flags == getattr(mmap, "MAP_SHARED", None)
    return torch.UntypedStorage.from_file(path, is_shared, os.path.getsize(path))
