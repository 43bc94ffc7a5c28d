"""Sets up a process that imports and builds hundreds of models of transformers."""

import atexit
import gc
import logging
import warnings
from typing import Any

import torch
import transformers


def undocumented(target: Any = None, **_: Any) -> Any:
    return undocumented if target is None else target


def set_up() -> None:
    warnings.simplefilter("ignore")
    logging.disable()
    transformers.utils.logging.disable_progress_bar()
    torch.set_num_threads(1)
    atexit.register(gc.unfreeze)
    # Composing docstrings is much of the time that importing a model takes.
    transformers.utils.auto_docstring = undocumented


def settle() -> None:
    """Without this, each collection of garbage walks all that was imported so far."""
    gc.collect()
    gc.freeze()
