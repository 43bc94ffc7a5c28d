"""Lets vLLM's `model` be any source.

vLLM reads the settings and the tokenizer before it makes a loader, only from a folder or the Hub, and has no
hook for that. So two methods of its arguments are wrapped, which changes nothing for another load format.
"""

import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .. import _native
from .sources import DISGUISE, open_model

# Settings, tokenizers, chat templates and a model's own code, which vLLM runs only if it is told to trust it.
_SIDE_FILES = (".json", ".jinja", ".model", ".py", ".tiktoken", ".txt")


def accept_any_source(arguments: Any, load_format: str) -> bool:
    """Says whether this is the first call for that class."""
    if hasattr(arguments.create_model_config, "accepts_any_source"):
        return False

    def wrapped(method: Callable[..., Any]) -> Any:
        @functools.wraps(method)
        def wrapper(self: Any, *given: Any, **named: Any) -> Any:
            if str(self.load_format).lower() == load_format:
                _redirect(self)
            return method(self, *given, **named)

        vars(wrapper)["accepts_any_source"] = True
        return wrapper

    arguments.create_model_config = wrapped(arguments.create_model_config)
    arguments.create_engine_config = wrapped(arguments.create_engine_config)
    return True


def _redirect(arguments: Any) -> None:
    """Leaves the weights' source in `model_weights`, which a draft model does not share."""
    from vllm import envs

    extra = dict(arguments.model_loader_extra_config or {})
    source, model = extra.pop("source", None), arguments.model
    arguments.model_loader_extra_config = extra
    if "://" in model or os.path.isfile(model):
        source = source or model
        arguments.model = str(_copy_side_files(model, Path(envs.VLLM_CACHE_ROOT) / "tensor_loader"))
        # Every client of the server sees this name.
        arguments.served_model_name = arguments.served_model_name or _native.redact(model)
        if arguments.tokenizer == model:
            arguments.tokenizer = arguments.model
    if source is not None:
        arguments.model_weights = DISGUISE + source


def _copy_side_files(source: str, cache: Path) -> Path:
    """Into a folder that is named by its contents, so that it is never stale and servers can share it."""
    weights = _native.open(source)
    if weights.format == "gguf":
        weights = open_model(source, keeps_codes=False)
    names = [name for name in weights.files if name.endswith(_SIDE_FILES) and Path(name).name == name]
    if not names:
        raise ValueError(
            "the model has no settings beside its weights: give vLLM a folder or a name that has them, and "
            "this as `source` in --model-loader-extra-config"
        )
    cache.mkdir(parents=True, exist_ok=True)
    staging, digest = Path(tempfile.mkdtemp(dir=cache)), hashlib.sha256()
    try:
        for name in sorted(names):
            contents = weights.read_file(name)
            digest.update(repr((name, len(contents))).encode() + contents)
            (staging / name).write_bytes(contents)
        folder = cache / digest.hexdigest()[:32]
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
        return folder
    finally:
        shutil.rmtree(staging, ignore_errors=True)
