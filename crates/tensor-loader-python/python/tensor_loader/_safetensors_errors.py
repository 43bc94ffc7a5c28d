"""Errors of `safe_open` that a handler written for safetensors catches too."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator

_USUAL: dict[str, type[Exception]] = {each.__name__: each for each in (ValueError, KeyError, IndexError)}


class MissingFileError(FileNotFoundError):
    """With the wording of safetensors, which programs look for."""

    def __str__(self) -> str:
        return f"{self.strerror}: {self.filename}"


def __getattr__(name: str) -> type[Exception]:
    """One of the usual classes that is a `SafetensorError` as well. `pickle` finds it by its name."""
    if name not in _USUAL:
        raise AttributeError(name)
    bases = (_USUAL[name], importlib.import_module("safetensors").SafetensorError)
    made: type[Exception] = _MADE.setdefault(name, type(name, bases, {"__module__": __name__}))
    return made


_MADE: dict[str, type[Exception]] = {}


@contextlib.contextmanager
def as_in_safetensors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if error.errno is None or error.filename is None:
            raise
        reason = (error.strerror or os.strerror(error.errno)).removesuffix(f" (os error {error.errno})")
        raise MissingFileError(error.errno, reason, error.filename) from None
    except (ValueError, KeyError, IndexError) as error:
        # A program that has not imported safetensors has no such handler.
        if type(error) not in _USUAL.values() or not hasattr(
            sys.modules.get("safetensors"), "SafetensorError"
        ):
            raise
        raise __getattr__(type(error).__name__)(*error.args).with_traceback(error.__traceback__) from None
