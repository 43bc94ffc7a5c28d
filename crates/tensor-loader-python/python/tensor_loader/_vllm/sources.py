"""Finds a model from what vLLM calls it, and streams it. Nothing here imports vLLM."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote

from .. import _native
from .._batches import batches
from .._frameworks import reader
from .._native import Weights

# vLLM refuses any loader but its own for `s3://`, `gs://` and `az://`, so it gets them behind this.
DISGUISE = "tensor_loader+"


def address(model: str, revision: str | None = None, *inside: str | None) -> str:
    """The path or the URL of a model, or of something within it. A name that is neither is one of the Hub."""
    model = model.removeprefix(DISGUISE)
    parts = [part for part in inside if part]
    if os.path.exists(model) or os.path.isabs(model):
        return os.path.join(model, *parts)
    if "://" not in model:
        model = f"hf://{model}" + (f"@{quote(revision, safe='')}" if revision else "")
    if not parts:
        return model
    base, mark, query = model.partition("?")
    return "/".join([base.rstrip("/"), *parts]) + mark + query


def open_model(source: str, *, keeps_codes: bool) -> Weights:
    """The state dict as vLLM expects it. It has kernels for the codes of a folder, but not of GGUF."""
    weights = _native.open(source)
    if keeps_codes and weights.format != "gguf":
        weights = weights.state_dict()
    else:
        weights = weights.dequantized().state_dict().in_layout("hub")
    for name, reason in weights.skipped.items():
        raise ValueError(f"{name!r} cannot be read: {reason}")
    return weights


def stream(weights: Weights, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Any]]:
    """Each tensor on the host, in memory of its own that is freed when vLLM lets go of it."""
    read = reader("pt", None)
    wanted = (tensor for name, tensor in weights.items() if is_wanted(name))
    unread = batches(wanted, lambda tensor: tensor.nbytes)
    # One batch is read while vLLM copies the one before.
    with ThreadPoolExecutor(1) as ahead:
        batch = next(unread, [])
        reading = ahead.submit(read, batch)
        while batch:
            ready = list(zip((tensor.name for tensor in batch), reading.result(), strict=True))[::-1]
            batch = next(unread, [])
            reading = ahead.submit(read, batch)
            while ready:
                yield ready.pop()
