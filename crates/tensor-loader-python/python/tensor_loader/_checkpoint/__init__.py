"""`torch_load`: the nested object of a checkpoint. PyTorch is imported by the first call."""

import io
import os
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeAlias

from .._native import Checkpoint, redact
from .record import Name, Record

__all__ = ["Name", "Record", "torch_load"]

File: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]


def torch_load(
    f: File,
    map_location: Callable[[Any, str], Any] | Mapping[str, str] | object = None,
    pickle_module: object = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str | None = None,
    errors: str = "strict",
    fix_imports: bool = True,
    limits: dict[str, int] | None = None,
) -> Any:
    """Gives what `torch.load(f, weights_only=True)` gives, and imports and calls nothing that the file names.

    Where PyTorch would refuse an object, this gives a `Record` of it, or a `Name` for a class or a function.
    NumPy's arrays and scalars of numbers are real ones.

    Args:
        f: A path, a URL, a binary file, or its contents. A file is left at the end of the save.
        map_location: A device, a dict from saved devices to others, or a function of a storage and its
            saved device.
        pickle_module: Not used, like `weights_only` and `fix_imports`: no value of them runs any code.
        mmap: Whether the storages are views of a map of the file, which must then be a path.
        encoding: That of Python 2's strings, or `"bytes"`. By default UTF-8 where that fits, else Latin-1.
        errors: What decoding them does with bytes that do not fit `encoding`.
        limits: As for `open`.
    """
    from .maker import Maker
    from .storages import is_mapped_by_default, placed

    path = _path_of(f)
    if mmap and path is None:
        raise ValueError("mmap=True needs the path of a file")
    file: Any = f
    start = file.tell() if hasattr(file, "seekable") and file.seekable() else None
    checkpoint = Checkpoint(path if path is not None else f, limits)
    if start is not None:
        file.seek(start + checkpoint.saved_len)
    is_mapped = is_mapped_by_default() if mmap is None else mmap
    storages = placed(checkpoint, map_location, path if is_mapped else None)
    shown = redact(f) if path is None and isinstance(f, str) else path
    maker = Maker(map_location, encoding, errors, shown)
    root = checkpoint.build(maker, storages)
    maker.record.unwrap()
    return root


def _path_of(f: object) -> str | None:
    """An open file that is still at its start is read by its path too, which saves a copy of it."""
    if isinstance(f, str | os.PathLike):
        path = os.fsdecode(f)
        return path if "://" not in path or os.path.exists(path) else None
    if type(f) is io.BufferedReader and type(f.raw) is io.FileIO and isinstance(f.name, str):
        try:
            is_same = os.path.isfile(f.name) and os.path.samestat(os.fstat(f.fileno()), os.stat(f.name))
            return f.name if is_same and f.tell() == 0 else None
        except OSError:
            return None
    return None
