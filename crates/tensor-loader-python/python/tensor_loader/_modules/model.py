"""A module's tensors by name, and the model within its wrappers."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

# Attributes under which a wrapper of PyTorch holds its module. A state dict leaves these out of its names.
_UNNAMED_WRAPPINGS = ("_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_UNNAMED = re.compile(rf"\b({'|'.join(_UNNAMED_WRAPPINGS)})\.")
_WRAPPINGS = ("_orig_mod", *_UNNAMED_WRAPPINGS)
_PEFT_WRAPPINGS = ("original_module", "base_layer", "token_adapter", "base_model", "model")


class Slot(NamedTuple):
    """Where a module holds a tensor."""

    module: Any
    attribute: str

    @property
    def tensor(self) -> Any:
        return getattr(self.module, self.attribute)


class Model:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.state: dict[str, Any] = module.state_dict(keep_vars=True)
        self.modules = {
            _UNNAMED.sub("", path and f"{path}."): each
            for path, each in module.named_modules(remove_duplicate=False)
        }
        """By the prefix of their tensors' names."""
        self.slots = {
            prefix + attribute: Slot(each, attribute)
            for prefix, each in self.modules.items()
            for attribute in _tensor_attributes(each)
        }
        self.unsaved = {name: slot.tensor for name, slot in self.slots.items() if _is_unsaved(slot)}
        """What no state dict has."""
        self.core, prefix = _unwrapped(module)
        """The module without `DistributedDataParallel`, `torch.compile` or PEFT around it."""
        self.core_names = dict(_core_names(self.core, prefix, ""))
        """What each tensor would be called if nothing were wrapped. Those of adapters are not listed."""

    @functools.cached_property
    def skeleton(self) -> Any:
        """The core, to be looked at under its own names."""
        return skeleton(self.core)

    @functools.cached_property
    def is_dispatched(self) -> bool:
        """Whether Accelerate moves its tensors between devices."""
        return any("_hf_hook" in vars(module) for module in self.modules.values())

    def has_computed_state(self) -> bool:
        """Whether some of `state` is not the module's own memory, but extra state or the work of a hook."""
        own = set(map(id, itertools.chain(self.module.parameters(), self.module.buffers())))
        return not own.issuperset(map(id, self.state.values()))


def stand_in(tensor: Any) -> Any:
    """A tensor of the same type and shape, without memory."""
    result = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
    if isinstance(tensor, torch.nn.Parameter):
        result = torch.nn.Parameter(result, requires_grad=False)
    # Spares transformers the work of initializing it.
    result._is_hf_initialized = True
    return result


def skeleton(module: Any, replace: Callable[[Any], Any] = stand_in) -> Any:
    """A copy without wrappers and with other tensors, on which the module's own methods can do no harm."""
    copies: dict[int, Any] = {}

    def copy_of(part: Any) -> Any:
        if part is not None and id(part) not in copies:
            copies[id(part)] = replace(part) if isinstance(part, torch.Tensor) else copy_module(part)
        return copies.get(id(part))

    def copy_module(original: Any) -> Any:
        # `copy.copy` is refused by sharded and parametrized modules.
        copy = object.__new__(type(original))
        vars(copy).update(
            vars(original),
            _parameters={key: copy_of(each) for key, each in original._parameters.items()},
            _buffers={key: copy_of(each) for key, each in original._buffers.items()},
            _non_persistent_buffers_set=set(original._non_persistent_buffers_set),
            _modules={key: copy_of(_unwrapped(each)[0]) for key, each in original._modules.items()},
        )
        return copy

    return copy_module(module)


def tensor_at(module: Any, name: str) -> Any:
    """`None` if there is none."""
    return functools.reduce(lambda holder, key: getattr(holder, key, None), name.split("."), module)


def _tensor_attributes(module: Any) -> Iterator[str]:
    yield from (key for key, each in (module._parameters | module._buffers).items() if each is not None)
    for key, each in vars(module).items():
        # The hooks of `weight_norm`, `spectral_norm` and pruning derive theirs anew before each use.
        if isinstance(each, torch.Tensor) and each.is_meta and not module._forward_pre_hooks:
            yield key


def _is_unsaved(slot: Slot) -> bool:
    return slot.attribute in slot.module._non_persistent_buffers_set or slot.attribute in vars(slot.module)


@functools.cache
def _wrappings(kind: type) -> tuple[str, ...]:
    if issubclass(kind, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return ("module",)
    return (
        _PEFT_WRAPPINGS if any(base.__module__.startswith("peft.") for base in kind.__mro__) else _WRAPPINGS
    )


def _unwrapped(module: Any) -> tuple[Any, str]:
    """The module within all wrappers, and what they put before its names."""
    kind: type = type(module)
    for key in _wrappings(kind) if module is not None else ():
        if module._modules.get(key) is not None:
            inner, prefix = _unwrapped(module._modules[key])
            return inner, prefix if key in _UNNAMED_WRAPPINGS else f"{key}.{prefix}"
    return module, ""


def _core_names(module: Any, prefix: str, core_prefix: str) -> Iterator[tuple[str, str]]:
    for attribute in (*_tensor_attributes(module), "_extra_state"):
        yield prefix + attribute, core_prefix + attribute
    for key, child in module._modules.items():
        if child is not None:
            inner, wrappers = _unwrapped(child)
            yield from _core_names(inner, f"{prefix}{key}.{wrappers}", f"{core_prefix}{key}.")
