"""Watches what saving makes of each tensor of a model, and what loading makes of each name."""

import collections
import contextlib
import re
from typing import Any

import torch
from transformers import conversion_mapping, core_model_loading

from layouts import models, steps
from layouts.models import Settings

MOST_NUMBERED_ELEMENTS = 60_000_000

# How earlier releases spelled the ends of names. Each is kept only where loading is seen to accept it.
OLD_ENDS = {
    "LayerNorm.weight": "LayerNorm.gamma",
    "LayerNorm.bias": "LayerNorm.beta",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def fits_within_key(rename: Any, name: str) -> bool:
    renamed = rename.rename_source_key(name)[0]
    cuts = (match.end() for match in re.finditer("_", name) if renamed != name)
    return any(
        name[:at] + rename.rename_source_key(name[at:])[0] == renamed
        for at in cuts
        if name[at : at + 1] != renamed[at : at + 1]
    )


class Watched:
    """One model, built with `settings`."""

    def __init__(self, model: Any, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.state = model.state_dict()
        self.transforms = conversion_mapping.get_model_conversion_mapping(model)
        self.own = conversion_mapping.get_model_conversion_mapping(model, add_legacy=False)
        renaming = core_model_loading.WeightRenaming
        self.renamings = [each for each in self.transforms if isinstance(each, renaming)]
        self.converters = [each for each in self.transforms if not isinstance(each, renaming)]

    def rebuilt(self, changes: Settings) -> Any:
        return models.build(type(self.model), type(self.model.config), models.changed(self.settings, changes))

    def loaded(self, name: str) -> tuple[str, bool]:
        """Where loading puts a tensor of this name, and whether it changes its elements on the way."""
        target, pattern = core_model_loading.rename_source_key(
            name, self.renamings, self.converters, self.model.base_model_prefix, self.state
        )
        return (name, False) if target not in self.state and name in self.state else (target, bool(pattern))

    def saved(self, tensors: dict[str, Any], transforms: list[Any] | None = None) -> dict[str, Any]:
        """With `transforms`, as after loading a file that needed those."""
        self.model._weight_conversions = transforms
        return dict(core_model_loading.revert_weight_conversion(self.model, tensors))

    def renamed(self, transforms: list[Any] | None = None) -> dict[str, str]:
        """The file's name for each tensor that saving hands on as it is, and that loading puts back."""
        names = {id(tensor): name for name, tensor in self.state.items()}
        saved = self.saved(self.state, transforms).items()
        pairs = sorted((stored, names[id(tensor)]) for stored, tensor in saved if id(tensor) in names)
        return {name: stored for stored, name in pairs if self.loaded(stored)[0] == name}

    def unused(self) -> int:
        return sum(not each.was_used() for each in self.transforms[: len(self.own)])

    def observe(self) -> dict[str, Any]:
        if not self.own:
            return {"stored": {name: name for name in self.state}, "old": self.old_ends(self.state)}
        stored = self.renamed()
        fusions = self.fusions([name for name in self.state if name not in stored])
        fused = {name for fusion in fusions for name in fusion["module"]}
        unexplained = [name for name in self.state if name not in stored and name not in fused]
        stored |= {name: name for name in unexplained if self.loaded(name) == (name, False)}
        return {
            "stored": stored,
            "fusions": fusions,
            "turned": self.turned(stored),
            "old": self.old_ends(stored),
            "prefixed": self.headless(stored) | self.overreached(stored) | self.prefixed(stored),
            "unexplained": unexplained,
        }

    def old_ends(self, names: dict[str, Any]) -> dict[str, str]:
        accepted = {}
        for new, old in OLD_ENDS.items():
            name = next((name for name in names if name.endswith(f".{new}")), None)
            if name and self.loaded(name.removesuffix(new) + old)[0] == name:
                accepted[old] = new
        return accepted

    def prefixed(self, stored: dict[str, str]) -> dict[str, str]:
        """Names with a level more or less, as published files and earlier modules have them."""
        changes = [each for each in self.own if isinstance(each, core_model_loading.PrefixChange)]
        others = [each for each in self.own if each not in changes]
        spellings = {}
        for change in changes:
            for name, old in self.renamed(
                [each for each in self.own if each is change or each in others]
            ).items():
                if name in stored:
                    spellings[old] = stored[name]
            spellings |= {old: name for name, old in self.renamed([change]).items()}
        return {old: new for old, new in spellings.items() if old != new and old not in self.state}

    def headless(self, stored: dict[str, str]) -> dict[str, str]:
        """Some renames fit only names without the base prefix, as published files have them."""
        prefix = f"{self.model.base_model_prefix}."
        bare = {name.removeprefix(prefix): self.state[name] for name in stored if name.startswith(prefix)}
        names = {id(tensor): prefix + name for name, tensor in bare.items()}
        spellings, saved = {}, {}
        # A conversion that looks its tensor up in the model cannot do without the prefix.
        with contextlib.suppress(AttributeError):
            saved = self.saved(bare)
        for old, tensor in saved.items():
            name = names.get(id(tensor))
            if name and stored[name] not in (old, prefix + old) and self.loaded(old)[0] == name:
                spellings[prefix + old] = stored[name]
        return {old: new for old, new in spellings.items() if old not in self.state}

    def overreached(self, stored: dict[str, str]) -> dict[str, str]:
        """Saving undoes a rename of `layers` in `decoder_layers` too. Published files are without that."""
        spellings: dict[str, str] = {}
        for rename in self.own:
            if type(rename) is core_model_loading.WeightRenaming:
                undo = rename.reverse_transform()
                if hit := [name for name in stored if fits_within_key(undo, name)]:
                    without = self.renamed([each for each in self.own if each is not rename])
                    spellings |= {without[name]: stored[name] for name in hit if name in without}
        return {old: new for old, new in spellings.items() if old != new and old not in self.state}

    def turned(self, stored: dict[str, str]) -> dict[str, Any]:
        """Stacks that loading also takes with their last two axes swapped, and the width that tells."""
        found = {}
        for name, spelling in stored.items():
            if self.state[name].ndim == 3 and self.loaded(spelling)[1]:
                widths = self.numbers_of(name)
                for axis in (1, 2):
                    for path, value in widths.items():
                        if models.last(path) == "hidden_size" and value == self.state[name].shape[axis]:
                            found[name] = [axis, path]
        return found

    def numbers_of(self, name: str) -> dict[str, int]:
        """The whole numbers among the settings of the innermost model that holds `name`."""
        owner = [path for at, path, _ in models.submodels(self.model) if not at or name.startswith(f"{at}.")][
            -1
        ]
        return {
            path: value
            for path, value in models.each_setting(self.model.config.to_dict())
            if type(value) is int and path.rpartition(".")[0] == owner
        }

    def fusions(self, names: list[str]) -> list[dict[str, Any]]:
        """Saves tensors whose elements are numbered, and sees where each number goes."""
        by_layer = collections.defaultdict(list)
        for name in names:
            match = re.match(r".*?\.\d+\.", name)
            by_layer[match[0] if match else ""].append(name)
        return [fusion for layer in by_layer.values() for fusion in self.fusions_in_layer(layer)]

    def fusions_in_layer(self, names: list[str]) -> list[dict[str, Any]]:
        if sum(self.state[name].numel() for name in names) > MOST_NUMBERED_ELEMENTS:
            return [{"module": names, "file": sorted(self.saved({n: self.state[n] for n in names}))}]
        numbered, ends = {}, [1]
        for name in names:
            ends.append(ends[-1] + self.state[name].numel())
            numbered[name] = torch.arange(*ends[-2:], dtype=torch.int32).view(self.state[name].shape)
        saved = self.saved(numbered)
        groups: list[tuple[set[str], set[str]]] = []
        for stored, tensor in saved.items():
            if any(tensor is each for each in numbered.values()) and not self.loaded(stored)[1]:
                continue
            ranks = torch.bucketize(tensor.flatten().contiguous(), torch.tensor(ends), right=True)
            sources = {names[at - 1] for at in ranks.bincount().nonzero().flatten().tolist() if at}
            files = {stored}
            for group in list(groups):
                if group[0] & sources or self.is_sibling(stored, group[1]):
                    groups.remove(group)
                    sources, files = sources | group[0], files | group[1]
            groups.append((sources, files))
        return [self.fusion({n: numbered[n] for n in sorted(m)}, {n: saved[n] for n in f}) for m, f in groups]

    @staticmethod
    def is_sibling(stored: str, others: set[str]) -> bool:
        """Experts that share a list in the file belong together, also if the module keeps them apart."""
        blank = re.sub(r"(?<=experts\.)\d+", "#", stored)
        return any(re.sub(r"(?<=experts\.)\d+", "#", other) == blank for other in others)

    def fusion(self, module: dict[str, Any], file: dict[str, Any]) -> dict[str, Any]:
        lists = collections.defaultdict(list)
        for name in sorted(file, key=lambda name: [int(n) for n in re.findall(r"\d+", name)] + [0]):
            lists[self.counted(name, file)].append(file[name])
        files, names = sorted(lists), list(module)
        is_numbered = any("@" in name for name in files)
        is_loaded = all(self.loaded(name)[0] in module for name in file)
        if is_loaded and (trim := self.trim(module, file)):
            return {"module": names, "file": files, "steps": [trim]}
        found = steps.explain([lists[name] for name in files], is_numbered, list(module.values()))
        if found is None or not is_loaded:
            return {"module": names, "file": files}
        words = []
        numbers = self.numbers_of(names[0])
        for step in found:
            match step:
                case ("join", axis, order):
                    files = [files[at] for at in order]
                    words.append(f"join {axis}")
                case ("cut", axis, order):
                    names = [names[at] for at in order]
                    words.append(" ".join(["cut", str(axis), *self.lengths(names, axis, numbers)]))
                case ("rotary", heads):
                    by_name = dict(zip(module, heads, strict=True))
                    fitting = [p for p, n in numbers.items() if n == max(heads) and p.endswith("heads")]
                    setting = min(fitting, key=lambda path: "attention" not in path, default="?")
                    words.append(" ".join(["rotary", *(setting if by_name[n] else "-" for n in names)]))
                case ("chain",):
                    fitting = [p for p, n in numbers.items() if n == len(file) and "parts" in p]
                    words.append(f"chain {min(fitting, default='?')}")
                case _:
                    words.append(" ".join(map(str, step)))
        return {"module": names, "file": files} | ({} if "?" in "".join(words) else {"steps": words})

    def trim(self, module: dict[str, Any], file: dict[str, Any]) -> str | None:
        """The step, if the file has just the module's tensor with rows of zeros behind it."""
        kept, *others = module.values()
        stored, *more = file.values()
        if others or more or not torch.equal(stored[: len(kept)], kept) or stored[len(kept) :].any():
            return None
        sizes = {n: path for path, n in models.each_setting(self.settings) if path.endswith("vocab_size")}
        if len(kept) == len(stored) or not {len(kept), len(stored)} <= sizes.keys():
            return None
        return f"trim {sizes[len(kept)]} {sizes[len(stored)]}"

    @staticmethod
    def counted(name: str, group: dict[str, Any]) -> str:
        """`name` with `@` for the number that runs from 0 within its group."""
        for match in reversed(list(re.finditer(r"(?<=[._])\d+(?=\.)", name))):
            pattern = f"{name[: match.start()]}@{name[match.end() :]}"
            if all(pattern.replace("@", number) in group for number in "01"):
                return pattern
        return name

    def lengths(self, names: list[str], axis: int, numbers: dict[str, int]) -> list[str]:
        lengths = [self.state[name].shape[axis] for name in names]
        if len(set(lengths)) == 1:
            return []

        def remeasure(changes: dict[str, int]) -> list[int] | None:
            with contextlib.suppress(Exception):
                state = self.rebuilt(changes).state_dict()
                return [state[name].shape[axis] for name in names]
            return None

        key = (self.model.config.model_type, tuple(lengths))
        if key not in FITTED:
            FITTED[key] = steps.lengths_by_settings(lengths, numbers, remeasure) or ["?"]
        return FITTED[key]


FITTED: dict[tuple[str, tuple[int, ...]], list[str]] = {}
