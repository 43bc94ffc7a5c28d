"""`save`: tensors of any library, into any format."""

import os
import warnings
from collections.abc import Mapping
from typing import IO, Any

from ._lending import all_lent
from ._native import Weights
from ._sources import Source, as_weights, in_memory, split


def save(
    tensors: Source | Any,
    path: str | os.PathLike[str] | IO[bytes],
    metadata: Mapping[str, Any] | None = None,
    *,
    format: str | None = None,
    dtype: object = None,
    max_shard_size: int | str | None = None,
    overwrite: bool = True,
    compress: bool = False,
    keep_integers: bool = False,
    skip_unsupported: bool = False,
    requantize: str | None = None,
) -> list[str]:
    """Writes tensors without a second copy, and gives the files. After an error the old ones are whole.

    Args:
        tensors: A dict of tensors or arrays of any library and device, a module, one array, or what `open`
            takes or gives. The keys of nested dicts are joined with dots, and plain values become metadata.
        path: A file, whose extension chooses the format; a folder, which is made ready to serve, if it exists
            or ends in `/`; the URL of either in a bucket; or a binary file, which needs `format`.
        metadata: Text for safetensors, and also numbers and lists for PyTorch and GGUF.
        format: `"safetensors"`, `"pytorch"`, `"npz"`, `"npy"` or `"gguf"`, whatever the extension.
        dtype: A type of floats, for `Weights.cast`.
        max_shard_size: Such as `"5GB"`. A larger model is written as shards, with an index.
        overwrite: Whether an earlier model of this name is replaced, with all of its shards.
        compress: Whether an npz is deflated.
        keep_integers: Whether codes are written even if their scales are lost.
        skip_unsupported: Whether to leave out what the format cannot hold, which is otherwise refused.
        requantize: Writes one CTranslate2 model from another, in a type such as `"int8"`.
    """
    if (values := in_memory(tensors)) is None:
        model = as_weights(tensors)
    else:
        arrays, plain = split(values)
        model = Weights.from_tensors(all_lent(arrays, is_brief=True))
        metadata = plain | dict(metadata or {})
        if arrays.keys() | plain.keys() != set(map(str, values)):
            warnings.warn(
                "nested dicts and lists are written flat, with their keys joined by dots", stacklevel=2
            )
    return model.save(
        path,
        metadata,
        format=format,
        dtype=dtype,
        max_shard_size=max_shard_size,
        overwrite=overwrite,
        compress=compress,
        keep_integers=keep_integers,
        skip_unsupported=skip_unsupported,
        requantize=requantize,
    )
