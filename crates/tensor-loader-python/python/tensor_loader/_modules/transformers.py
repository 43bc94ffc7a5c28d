"""What models of transformers say of their own tensors, in version 4 as in 5."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import torch

from .model import Model, skeleton, tensor_at


def is_pretrained(module: object) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(module, library.PreTrainedModel)


def converts_on_loading() -> bool:
    return "transformers.core_model_loading" in sys.modules


def outermost(module: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The models of transformers in `module` that lie in no other, by the prefix of their names."""
    if is_pretrained(module):
        yield prefix, module
    else:
        for key, child in module.named_children():
            yield from outermost(child, f"{prefix}{key}.")


def owned_names(model: Model) -> set[str]:
    """Those that belong to a model of transformers."""
    if not any(map(is_pretrained, model.modules.values())):
        return set()
    prefixes = tuple(prefix for prefix, _ in outermost(model.skeleton))
    return {name for name, core_name in model.core_names.items() if core_name.startswith(prefixes)}


def declared_ties(model: Model) -> list[list[str]]:
    """The names that `tie_weights` would give one tensor, whether or not they still have one."""
    if not any(map(is_pretrained, model.modules.values())):
        return []
    tied = skeleton(model.core)
    for module in list(filter(is_pretrained, tied.modules())):
        module.tie_weights()
    groups: dict[object, list[str]] = {}
    for name, core_name in model.core_names.items():
        if name in model.slots and name in model.state:
            groups.setdefault((id(tensor_at(tied, core_name)), model.state[name].shape), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def forget_ties(model: Model, names: list[str]) -> None:
    for name in names:
        getattr(model.core, "all_tied_weights_keys", {}).pop(model.core_names.get(name), None)


def is_listed(model: Model, list_of_patterns: str, name: str) -> bool:
    """Whether the model has the core's `name` in an attribute such as `_keys_to_ignore_on_load_missing`."""
    return any(re.search(pattern, name) for pattern in getattr(model.core, list_of_patterns, None) or ())


def stays_in_float32(model: Model, name: str, dtype: Any) -> bool:
    """Whether `from_pretrained` would give `float32` to a tensor of a model that is built in `dtype`."""
    lists = {
        torch.float16: ("_keep_in_fp32_modules", "_keep_in_fp32_modules_strict"),
        torch.bfloat16: ("_keep_in_fp32_modules_strict",),
    }
    words = [word for each in lists.get(dtype, ()) for word in getattr(model.core, each, None) or ()]
    patterns = (
        word.replace("*", ".*") if converts_on_loading() else rf"(^|\.){word}($|\.)" for word in words
    )
    return any(re.search(pattern, model.core_names.get(name, "")) for pattern in patterns)
