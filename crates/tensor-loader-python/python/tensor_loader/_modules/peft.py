"""Which tensors of a PEFT model are its adapters', and how those start out."""

import sys
from collections.abc import Iterator
from typing import Any

import torch

from .._destinations import TorchDestination
from .._targets import Origin
from .history import magnitude, was_written
from .model import Model

_FACTORS = ("lora_A", "lora_B", "lora_embedding_A", "lora_embedding_B")
# No way to initialize a factor gives larger values.
_LARGEST_INITIAL = 10

SAVED_PREFIX = "base_model.model."
"""What an adapter's folder puts before its names, even if no `PeftModel` was around the model."""


def _configured(model: Model) -> tuple[str, Any] | None:
    """The outermost module that knows the adapters' settings, with the prefix of its names."""
    library = sys.modules.get("peft")
    for prefix, module in model.modules.items() if library else ():
        if library and (isinstance(module, library.PeftModel) or "peft_config" in vars(module)):
            return prefix, module
    return None


def saved_names(model: Model) -> dict[str, str]:
    """What `save_pretrained` calls each tensor of the active adapter."""
    if not (found := _configured(model)):
        return {}
    prefix, module = found
    # The layers know it also in a model that an adapter was only injected into.
    kind = sys.modules["peft.tuners.tuners_utils"].BaseTunerLayer
    layers = (each for each in module.modules() if isinstance(each, kind))
    active = list({name for layer in layers for name in layer.active_adapters} or module.peft_config)
    if isinstance(module, sys.modules["peft"].PeftModel):
        active = module.active_adapters
    if len(active) != 1:
        return {}
    # One object for each name, by which the name is known again when tensors are tied.
    marks = {
        name.removeprefix(prefix): value.detach()
        for name, value in model.state.items()
        if name.startswith(prefix) and isinstance(value, torch.Tensor)
    }
    name_of = {id(mark): prefix + name for name, mark in marks.items()}
    saved = sys.modules["peft"].get_peft_model_state_dict(
        module, state_dict=dict(marks), adapter_name=active[0], save_embedding_layers=False
    )
    return {name_of[id(mark)]: theirs for theirs, mark in saved.items() if id(mark) in name_of}


def loras(model: Model) -> Iterator[tuple[str, Any, str, Any]]:
    """Each LoRA that does not start from the base's values: prefix, layer, adapter and way to initialize."""
    if not (found := _configured(model)):
        return
    for adapter, settings in found[1].peft_config.items():
        if (way := getattr(settings, "init_lora_weights", None)) in (True, False, "gaussian"):
            for prefix, layer in model.modules.items():
                if hasattr(type(layer), "reset_lora_parameters"):
                    yield prefix, layer, adapter, way


def factor_names(prefix: str, layer: Any, adapter: str) -> list[str]:
    starts = tuple(f"{factor}.{adapter}." for factor in _FACTORS)
    return [prefix + name for name, _ in layer.named_parameters() if f"{name}.".startswith(starts)]


def copies(model: Model) -> dict[str, str]:
    """The tensors of `modules_to_save`, each with the one that it was copied from."""
    found = {}
    for name in model.state:
        wrapper, separator, rest = name.partition(".modules_to_save.")
        if separator and (original := f"{wrapper}.original_module.{rest.partition('.')[2]}") in model.state:
            found[name] = original
    return found


def _token_rows(model: Model) -> Iterator[tuple[str, str, Origin]]:
    """For `trainable_token_indices`: the trained rows, PEFT's record of the base's, and where those lie."""
    for prefix, layer in model.modules.items():
        if "trainable_tokens_original" in layer._modules and not layer.merged:
            matrix = layer.get_base_layer().weight
            key = next(key for key, parameter in layer.named_parameters() if parameter is matrix)
            for adapter, rows in layer.token_indices.items():
                yield (
                    f"{prefix}trainable_tokens_delta.{adapter}",
                    f"{prefix}trainable_tokens_original.{adapter}",
                    Origin(prefix + key, rows),
                )


def independent_names(model: Model) -> tuple[set[str], set[str]]:
    """Those of adapters that stay right when the base is filled, unlike the magnitudes of DoRA.

    Returns:
        Those that hold values or will get them, and those that may hold garbage.
    """
    if not _configured(model):
        return set(), set()
    names = {*copies(model), *(trained for trained, _, _ in _token_rows(model))} & model.state.keys()
    sound = names & followers(model).keys()
    for prefix, layer, adapter, _ in loras(model):
        factors = [name for name in factor_names(prefix, layer, adapter) if name in model.state]
        names.update(factors)
        if _is_new_lora([model.state[name] for name in factors]):
            sound.update(factors)
    sound.update(name for name in names if model.state[name].is_meta or was_written(model.state[name]))
    return sound, names - sound


def _is_new_lora(factors: list[Any]) -> bool:
    """Whether one factor is zero and the other small. Two of zeros would never learn."""
    if not factors or any(each.is_meta for each in factors):
        return False
    sizes = [magnitude(each) for each in factors]
    # A rank's shard of a factor may be empty.
    is_seen = all(TorchDestination(each).array.numel() for each in factors)
    return 0 in sizes and all(size < _LARGEST_INITIAL for size in sizes) and (any(sizes) or not is_seen)


def followers(model: Model) -> dict[str, Origin]:
    """The tensors that repeat some of the base, and have no values of their own yet."""

    def is_untrained(*names: str) -> bool:
        tensors = (model.state[name] if name in model.state else model.unsaved[name] for name in names)
        copy, original = (TorchDestination(tensor).array for tensor in tensors)
        return bool(copy.is_meta or (not original.is_meta and torch.equal(copy, original.to(copy))))

    found = {name: Origin(first) for name, first in copies(model).items() if is_untrained(name, first)}
    for trained, record, origin in _token_rows(model):
        found[record] = origin
        if trained in model.state and is_untrained(trained, record):
            found[trained] = origin
    return found
