"""vLLM's default loader with another source of tensors, so its check for missing weights stays."""

import copy
import glob
import os
import time
from collections.abc import Iterator
from typing import Any

from vllm.model_executor.model_loader.default_loader import DefaultModelLoader
from vllm.model_executor.model_loader.ep_weight_filter import should_skip_weight

from .sources import address, open_model, stream


class TensorLoader(DefaultModelLoader):
    def __init__(self, load_config: Any) -> None:
        load_config = copy.copy(load_config)
        load_config.model_loader_extra_config = dict(load_config.model_loader_extra_config or {})
        self._source: str | None = load_config.model_loader_extra_config.pop("source", None)
        super().__init__(load_config)

    def download_model(self, model_config: Any) -> None:
        """Nothing is downloaded ahead, so this only checks that the model opens."""
        open_model(address(self._model(model_config), model_config.revision), keeps_codes=True)

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, Any]]:
        if self.load_config.safetensors_load_strategy == "torchao":
            raise ValueError("vLLM needs torchao's own tensors for this model: use its default loader")
        self.counter_before_loading_weights = time.perf_counter()
        primary = self.Source(
            model_config.model,
            model_config.revision,
            allow_patterns_overrides=getattr(model, "allow_patterns_overrides", None),
            is_unused_weight=getattr(model, "is_unused_checkpoint_weight", None),
        )
        for source in (primary, *getattr(model, "secondary_weights", ())):
            is_own = source.model_or_path == model_config.model
            name = self._model(model_config) if is_own else source.model_or_path
            yield from self._stream(name, source, keeps_codes=model_config.quantization is not None)

    def _model(self, model_config: Any) -> str:
        return str(self._source or model_config.model_weights or model_config.model)

    def _stream(self, name: str, source: Any, *, keeps_codes: bool) -> Iterator[tuple[str, Any]]:
        def is_wanted(key: str) -> bool:
            is_unused = source.is_unused_weight is not None and source.is_unused_weight(key)
            return not is_unused and not should_skip_weight(key, self.local_expert_ids)

        for each in _addresses(name, source):
            for key, tensor in stream(open_model(each, keeps_codes=keeps_codes), is_wanted):
                yield source.prefix + key, tensor


def _addresses(name: str, source: Any) -> list[str]:
    """Some architectures name the files of their weights. The first pattern that matches counts."""
    folder = address(name, source.revision, source.subfolder)
    patterns = source.allow_patterns_overrides
    if patterns is None:
        return [folder]
    if not os.path.isdir(folder):
        if len(patterns) == 1 and not glob.has_magic(patterns[0]):
            return [address(folder, None, patterns[0])]
        raise ValueError(f"this architecture finds its weights by {patterns}, which needs a local folder")
    for pattern in patterns:
        if files := sorted(glob.glob(pattern, root_dir=folder)):
            return [os.path.join(folder, file) for file in files]
    raise FileNotFoundError(f"{folder} has no file that matches {patterns}")
