"""Which tensors of a PEFT model are its adapters', and how those start out."""

import sys
from collections.abc import Iterator
from typing import Any

import torch

from .._destinations import TorchDestination
from .model import Model

_FACTORS = ("lora_A", "lora_B", "lora_embedding_A", "lora_embedding_B")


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
    active = module.active_adapters() if callable(module.active_adapters) else module.active_adapters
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


def independent_names(model: Model) -> set[str]:
    """Those of adapters that stay right when the base is filled, unlike the magnitudes of DoRA."""
    factors = (factor_names(prefix, layer, adapter) for prefix, layer, adapter, _ in loras(model))
    return set(copies(model)).union(*factors)


def untrained_copies(model: Model) -> dict[str, str]:
    """Those of `copies` that have no values of their own yet."""

    def is_untrained(*names: str) -> bool:
        copy, original = (TorchDestination(model.state[name]).array for name in names)
        return bool(copy.is_meta or (not original.is_meta and torch.equal(copy, original.to(copy))))

    return {name: original for name, original in copies(model).items() if is_untrained(name, original)}
