"""What filling a module takes beyond filling its state dict."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch

from .. import _native
from .._borrowing import borrowed
from .._destinations import Destination, TorchDestination
from .._fill import Pair
from .._matching import Match, by_names
from .._native import Tensor, Weights
from .._targets import Origin, Target, Write, named
from . import conversion, history, memory, peft, transformers
from .initial import initial_values
from .model import Model

# No trained or initial weight comes near this.
_LARGEST_WEIGHT = 1e6


class ModuleTarget(Target):
    def __init__(self, module: Any, device: object) -> None:
        self._model = model = Model(module)
        self._device = None if device is None else torch.device(device)
        if self._device is not None and self._device.type == "meta":
            raise ValueError("the meta device can hold no weights")
        super().__init__(model.state)
        self._owned = transformers.owned_names(model)
        self._has_computed_state = model.has_computed_state()
        self._declared_ties = transformers.declared_ties(model)
        self._untied: list[str] = []
        self.knows_ties = transformers.is_pretrained(model.core)

    def matches(self, weights: Weights) -> Iterator[Match]:
        model = self._model
        spared, doubtful = peft.independent_names(model)
        advice = (
            "The adapter's tensors may be garbage, as after `to_empty`. Fill the model on the meta device, "
            "or pass `strict=False` and load the adapter next."
            if doubtful
            else ""
        )
        core_names = {name: model.core_names[name] for name in self.destinations if name in model.core_names}
        is_pretrained = transformers.is_pretrained(model.core)
        # A few conversions change values under the same names, so a model's folder gets them first.
        is_folder = bool(weights.files)
        if is_pretrained and is_folder:
            yield self._converted(weights, core_names)._replace(spared=spared, advice=advice)
        yield by_names(weights, {name: name for name in self.destinations})
        yield by_names(weights, core_names)._replace(spared=spared, advice=advice)
        if is_pretrained and not is_folder:
            yield self._converted(weights, core_names)._replace(spared=spared, advice=advice)
        yield from self._as_adapter(weights)
        if base := getattr(model.core, "base_model_prefix", None):
            yield by_names(
                weights, {name: core.removeprefix(f"{base}.") for name, core in core_names.items()}
            )
            yield by_names(weights, {name: f"{base}.{core}" for name, core in core_names.items()})
        yield from super().matches(weights)

    def _as_adapter(self, weights: Weights) -> Iterator[Match]:
        if not (adapter := peft.saved_names(self._model)):
            return
        # PEFT saves embeddings that it has changed under their names in the model.
        others = {name: name for name in self.destinations if name not in adapter}
        filled = {name for name in others if not self.destinations[name].is_meta}
        advice = "This is an adapter: fill the base first." if len(filled) < len(others) else ""
        for prefix in ("", peft.SAVED_PREFIX):
            names = {name: prefix + theirs for name, theirs in (others | adapter).items()}
            yield by_names(weights, names)._replace(spared=filled, advice=advice)

    def _converted(self, weights: Weights, core_names: dict[str, str]) -> Match:
        name_of = {core: name for name, core in core_names.items()}
        tensors, unused, failures = conversion.converted(self._model.skeleton, name_of, weights)
        return Match(
            weights,
            {name_of[core]: tensor for core, tensor in tensors.items()},
            unused | {name: name for name in weights.skipped},
            {name_of[core]: cause for core, cause in failures.items()},
        )

    def tied_names(self, sources: Mapping[str, Tensor]) -> list[list[str]]:
        group_of = {name: group for group in super().tied_names(sources) for name in group}
        for names in self._declared_ties:
            joined = list(dict.fromkeys(each for name in names for each in group_of[name]))
            if not self._stand_alone([group_of[name] for name in names], sources):
                group_of |= dict.fromkeys(joined, joined)
        return list({id(group): group for group in group_of.values()}.values())

    def _stand_alone(self, groups: list[list[str]], sources: Mapping[str, Tensor]) -> bool:
        """Whether tensors that could be tied have memory of their own in the model and in the checkpoint."""
        given = [next((sources[name] for name in group if name in sources), None) for group in groups]
        tensors = [tensor for tensor in given if tensor is not None]
        has_memory = not any(self.destinations[group[0]].is_meta for group in groups)
        return has_memory and len(tensors) == len(groups) and any(_native.ties(tensors))

    def untie(self, groups: list[list[str]]) -> None:
        names = [name for group in groups for name in group]
        is_divisible = all(name in self._owned and not self.destinations[name].is_sharded for name in names)
        slots = [{self._model.slots.get(name) for name in group} for group in groups]
        if not is_divisible or sum(map(len, slots)) != len(set().union(*slots)):
            super().untie(groups)
        self._untied += [name for group in groups[1:] for name in group]

    def may_lack(self, name: str) -> bool:
        # Checkpoints from before PyTorch 0.4.1 lack this counter of batch normalization.
        return name.rpartition(".")[2] == "num_batches_tracked" or self._is_listed("load_missing", name)

    def _is_listed(self, occasion: str, name: str) -> bool:
        core_name = self._model.core_names.get(name, name)
        return transformers.is_listed(self._model, f"_keys_to_ignore_on_{occasion}", core_name)

    def unexpected(self, unused: Mapping[str, str]) -> list[str]:
        def ending(name: str) -> tuple[str, ...]:
            return tuple(name.split(".")[-2:])

        # Earlier versions of transformers saved such buffers, and in each layer.
        endings = {ending(name) for name in self._model.unsaved if name in self._owned}
        return [
            key
            for key, name in unused.items()
            if ending(name) not in endings
            and not any(self._is_listed("load_unexpected", each) for each in (key, name))
        ]

    def dtype(self, name: str) -> str:
        if not self.destinations[name].is_meta:
            return super().dtype(name)
        return _native.dtype_name(memory.new_dtype(self._model, name, self._tensor(name)))

    def _tensor(self, name: str) -> Any:
        return self.leaves[name].value if name in self.leaves else self._model.unsaved[name]

    def own_values(
        self, lacking: list[list[str]], missing: Collection[str]
    ) -> list[tuple[list[str], Tensor]]:
        model = self._model
        for name, tensor in model.unsaved.items():
            self.destinations[name] = TorchDestination(tensor)
        unsaved: dict[int, list[str]] = {}
        for name, tensor in model.unsaved.items():
            unsaved.setdefault(id(tensor), []).append(name)

        def is_wanted(name: str) -> bool:
            # After `to_empty`, nothing tells garbage from values.
            is_derived = name in self._owned and (name in model.unsaved or self._is_listed("save", name))
            return name in model.slots and (self.destinations[name].is_meta or is_derived)

        groups = [group for group in (*lacking, *unsaved.values()) if is_wanted(group[0])]
        values = initial_values(model, [group[0] for group in groups])
        unknown = [group[0] for group in groups if group[0] not in values and group[0] not in missing]
        if unknown:
            kept = {name for group in lacking for name in group if not self.destinations[name].is_meta}
            served = {name for name, origin in self.followers().items() if origin.name not in kept}
            unknown = [name for name in unknown if name not in served]
        if unknown := [name for name in unknown if self.destinations[name].is_meta]:
            raise ValueError(
                "these are on the meta device, and neither the checkpoint nor the model's own initialization "
                f"gives their values; set them first: {named(unknown)}"
            )
        groups = [group for group in groups if group[0] in values and not self._holds(group[0], values)]
        stale = [group[0] for group in groups if not self.destinations[group[0]].is_meta]
        is_working = history.is_working(model)
        if changed := [name for name in stale if is_working and self._is_deliberate(name)]:
            message = f"left as they are, though not what the model's settings give: {named(changed)}"
            warnings.warn(message, stacklevel=4)
            groups = [group for group in groups if group[0] not in changed]
        if stale := [name for name in stale if name not in changed]:
            message = f"computed again, as they do not hold what the model's settings give: {named(stale)}"
            warnings.warn(message, stacklevel=4)
        if not is_working:
            empty = [group for group in lacking if group[0] in missing and self._is_empty(group[0], stale)]
            fresh = initial_values(model, [group[0] for group in empty if group[0] not in values])
            if fresh:
                warnings.warn(f"initialized, as they hold garbage: {named(list(fresh))}", stacklevel=4)
            groups += [group for group in empty if group[0] in fresh]
            values |= fresh
        return [(group, borrowed(group[0], TorchDestination(values[group[0]]))) for group in groups]

    def _is_deliberate(self, name: str) -> bool:
        """Whether a buffer of a working model could be its user's own."""
        return 0 < history.magnitude(self._tensor(name)) < _LARGEST_WEIGHT

    def _is_empty(self, name: str, stale: Collection[str]) -> bool:
        """Whether `to_empty` made it, as its own values or the model's `stale` buffers show."""
        tensor = self._tensor(name)
        if name not in self._model.slots or tensor.is_meta or not tensor.is_floating_point():
            return False
        if history.was_written(tensor) or name not in self._owned:
            return False
        return bool(stale) or not history.magnitude(tensor) < _LARGEST_WEIGHT

    def _holds(self, name: str, values: Mapping[str, Any]) -> bool:
        found = self.destinations[name]
        if found.is_meta or found.is_sharded:
            return False
        value = values[name].to(found.array)
        # Another device may have rounded otherwise.
        return bool(torch.equal(found.array, value) or torch.allclose(found.array, value, rtol=1e-5, atol=0))

    def followers(self) -> dict[str, Origin]:
        return peft.followers(self._model)

    def require_replaceable(self, name: str, found: Destination) -> None:
        if obstacle := memory.obstacle(self._model, name, self._tensor(name)):
            raise ValueError(f"{name!r} cannot be given new memory: {obstacle}")

    def replace(self, writes: list[Write]) -> list[Pair]:
        news = [(write.replaced, write.source) for write in writes if write.keeper is None]
        shards = memory.renew(self._model, news, self._device) if news else []
        for write in writes:
            if write.keeper is not None:
                memory.put(self._model, write.replaced, self._tensor(write.keeper))
        return shards

    def finish(self) -> None:
        module = self._model.module
        if self._untied:
            transformers.forget_ties(self._model, self._untied)
            message = (
                f"no longer tied, as the checkpoint gives them values of their own: {named(self._untied)}"
            )
            warnings.warn(message, stacklevel=3)
        if self._has_computed_state:
            module.load_state_dict(self._model.state)
        if self._device is not None:
            module._apply(lambda tensor: tensor if tensor.is_meta else tensor.to(self._device))
