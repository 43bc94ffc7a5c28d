"""Has the installed transformers turn a checkpoint's tensors into a model's, without reading them."""

from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from .._native import Tensor, Weights
from .traced import Traced, lazy
from .transformers import converts_on_loading


class Converted(NamedTuple):
    tensors: dict[str, Tensor]
    """By the model's names."""
    unused: dict[str, str]
    """The checkpoint's other names, each with what transformers makes of it."""
    failures: dict[str, str]
    """The model's names whose parts do not fit together, each with the cause."""


def converted(model: Any, names: Collection[str], weights: Weights) -> Converted:
    """What `from_pretrained` would load into `model`, whose state dict has `names`."""
    if converts_on_loading():
        # Inference mode would hand over operators such as `chunk` before they are broken down.
        with torch.inference_mode(False), torch.no_grad():
            return _by_rules(model, dict.fromkeys(names, True), weights)
    return _by_renaming(model, names, weights)


def _by_rules(model: Any, names: dict[str, bool], weights: Weights) -> Converted:
    from transformers import conversion_mapping
    from transformers import core_model_loading as loading

    rules = conversion_mapping.get_model_conversion_mapping(model)
    renamings = [rule for rule in rules if isinstance(rule, loading.WeightRenaming)]
    converters = [rule for rule in rules if isinstance(rule, loading.WeightConverter)]
    converter_of = {pattern: each for each in converters for pattern in each.source_patterns}

    result = Converted({}, {}, {})
    pending: dict[str, list[tuple[str, str]]] = {}
    # Experts are stacked in this order.
    for key in sorted(weights, key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(key, renamings, converters, model.base_model_prefix, names)
        if name not in names and key in names:
            name, pattern = key, None
        if name not in names or name in result.tensors or (pattern is None and name in pending):
            result.unused[key] = name
        elif pattern is None:
            result.tensors[name] = weights[key]
        else:
            pending.setdefault(name, []).append((key, pattern))

    for name, parts in pending.items():
        # Converting empties it, so one serves all layers.
        converter = converter_of[parts[0][1]]
        for key, pattern in parts:
            converter.add_tensor(name, key, pattern, Traced(weights[key]))
        try:
            made = converter.convert(name, model=model, config=model.config)
        except (ValueError, RuntimeError, LookupError) as error:
            result.failures[name] = str(error)
            continue
        # Early releases of version 5 add their complaints.
        for each, value in (made[0] if isinstance(made, tuple) else made).items():
            if each in names and each not in result.tensors:
                result.tensors[each] = lazy(value[0] if isinstance(value, list) else value)
            else:
                result.unused[each] = each
    return result


def _by_renaming(model: Any, names: Collection[str], weights: Weights) -> Converted:
    """Version 4 changes nothing but names."""
    new_names = {}
    if hasattr(model, "_get_key_renaming_mapping"):
        patterns = getattr(model, "_checkpoint_conversion_mapping", None)
        new_names = model._get_key_renaming_mapping(list(weights), patterns)
    result, base = Converted({}, {}, {}), f"{model.base_model_prefix}."
    for key in weights:
        new = new_names.get(key, key)
        name = next((each for each in (new, key, base + new, new.removeprefix(base)) if each in names), new)
        if name in names and name not in result.tensors:
            result.tensors[name] = weights[key]
        else:
            result.unused[key] = name
    return result
