"""The values that a module gives its tensors by itself, for those that no checkpoint has."""

import contextlib
import copy
import functools
import threading
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from . import peft, transformers
from .model import Model, skeleton, stand_in, tensor_at


def initial_values(model: Model, names: Collection[str]) -> dict[str, Any]:
    """Tensors on the host for those of `names` that the module can compute. It is left as it is."""
    if not names:
        return {}
    wanted = {name: model.slots[name].tensor for name in names}
    of_core = {model.core_names[name]: tensor for name, tensor in wanted.items() if name in model.core_names}
    # Only new parameters may move a seeded run's generator.
    draws = any(isinstance(tensor, torch.nn.Parameter) for tensor in wanted.values())
    generator = torch.random.fork_rng(devices=[], enabled=not draws)
    with generator, torch.inference_mode(False), torch.no_grad(), torch.device("cpu"):
        found = _written_by(functools.partial(_initialize, names=of_core), model.core, of_core)
        for prefix, owner in transformers.outermost(model.skeleton):
            rest = [name for name in of_core if name.startswith(prefix) and name not in found]
            built = _constructed(owner, [name.removeprefix(prefix) for name in rest]) if rest else {}
            found |= {prefix + name: value for name, value in built.items()}
        values = {name: found[core] for name in names if (core := model.core_names.get(name)) in found}
        values |= dict(_of_adapters(model, wanted))
    return {name: value for name, value in values.items() if value.shape == wanted[name].shape}


def _written_by(initialize: Callable[[Any], object], module: Any, wanted: dict[str, Any]) -> dict[str, Any]:
    """Those of `wanted` that `initialize` sets, in a copy of `module` where nothing else has memory."""
    blanks = {id(tensor): _blank(tensor) for tensor in wanted.values()}
    versions = {id(blank): blank._version for blank in blanks.values()}
    scratch = skeleton(
        module, lambda tensor: blanks[id(tensor)] if id(tensor) in blanks else stand_in(tensor)
    )
    initialize(scratch)

    def is_set(value: Any) -> bool:
        if value is None or value.is_meta:
            return False
        return (
            not value.isnan().any()
            if value.is_floating_point()
            else value._version != versions.get(id(value))
        )

    return {name: value for name in wanted if is_set(value := tensor_at(scratch, name))}


def _blank(tensor: Any) -> Any:
    blank = torch.full(tensor.shape, torch.nan if tensor.is_floating_point() else 0, dtype=tensor.dtype)
    return torch.nn.Parameter(blank, requires_grad=False) if isinstance(tensor, torch.nn.Parameter) else blank


def _initialize(root: Any, names: Collection[str]) -> None:
    """Initializes the modules on the way to `names`, from the inside out, as transformers does."""
    prefixes = {name[: at + 1] for name in names for at, character in enumerate(name) if character == "."}

    def visit(module: Any, prefix: str, owner: Any) -> None:
        owner = module if transformers.is_pretrained(module) else owner
        for key, child in module._modules.items():
            if f"{prefix}{key}." in prefixes:
                visit(child, f"{prefix}{key}.", owner)
        # It may need the values of a tensor that has none here. What it leaves unset is reported by name.
        with contextlib.suppress(Exception):
            if owner is not None:
                owner._init_weights(module)
            elif hasattr(module, "reset_parameters"):
                module.reset_parameters()

    visit(root, "", None)


def _constructed(owner: Any, names: list[str]) -> dict[str, Any]:
    """Builds the model again, without its other parameters. Version 4 computes buffers nowhere else."""
    holders = (name.rpartition(".") for name in names)
    kept = {(type(owner.get_submodule(path)), attribute) for path, _, attribute in holders}
    thread = threading.get_ident()

    def without_memory(module: Any, attribute: str, parameter: Any) -> Any:
        if threading.get_ident() != thread or parameter.is_meta or (type(module), attribute) in kept:
            return None
        return stand_in(parameter)

    # `fully_shard` derives a class from the model's.
    kind = next(each for each in type(owner).__mro__ if not each.__module__.startswith("torch.distributed."))
    with torch.nn.modules.module.register_module_parameter_registration_hook(without_memory):
        try:
            twin = kind(copy.deepcopy(owner.config))
        except Exception:
            # It takes more than its settings to build.
            return {}
    values = {name: tensor_at(twin, name) for name in names}
    return {name: value for name, value in values.items() if value is not None and not value.is_meta}


def _of_adapters(model: Model, wanted: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for prefix, layer, adapter, way in peft.loras(model):
        names = [name for name in peft.factor_names(prefix, layer, adapter) if name in wanted]
        if names:
            reset = functools.partial(
                type(layer).reset_lora_parameters, adapter_name=adapter, init_lora_weights=way
            )
            found = _written_by(reset, layer, {name.removeprefix(prefix): wanted[name] for name in names})
            yield from ((prefix + name, value) for name, value in found.items())
