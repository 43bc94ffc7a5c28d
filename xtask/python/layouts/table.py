"""Writes what was observed as the rows of the table. The crate's README explains them."""

import collections
import functools
import re
from collections.abc import Iterator
from typing import Any

from layouts import renames

Observed = dict[str, Any]

# The rows that list names, in their order. Rows of the kinds in LAYERS name layers, the others tensors.
LAYERS = ("embedding", "head", "router", "norm", "transposed")
LISTS = (
    "roots",
    *LAYERS,
    "not-float16",
    "not-bfloat16",
    "vocabulary",
    "labels",
    "swapped",
    "spare",
    "ignored",
)
EXPERTS = r"(^|\.)((moe_)?num|n)_(local_|routed_)?experts$"


@functools.cache
def blank(name: str) -> str:
    return ".".join(renames.blank(name))


def parent(name: str) -> str:
    return name.rpartition(".")[0]


def shifted(rows: list[str]) -> Iterator[str]:
    """One row for renames whose module counts from 1 where the file counts from 0."""
    runs = collections.defaultdict(list)
    for row in rows:
        match = re.fullmatch(r"(rename \D+\.)(\d+)((?:\.\D*)? \D+\.)(\d+)(\.\D*)?", row)
        is_shifted = match and int(match[4]) == int(match[2]) + 1
        runs[f"{match[1]}#{match[3]}^{match[5] or ''}" if match and is_shifted else row].append(row)
    for general, run in runs.items():
        yield from [general] if len(run) > 2 else run


class Rows:
    """The rows of one class. Each is its first words, and a name that can share the row with others."""

    def __init__(self, observed: Observed, model_type: Observed, tasks: dict[str, list[str]]) -> None:
        self.observed, self.model_type, self.tasks = observed, model_type, tasks
        self.variants, self.defaults = observed["variants"], model_type["defaults"]
        self.names = {name for variant in self.variants for name in variant["names"]}
        self.base = observed["prefix"] if observed["has_base"] else ""

    def every(self, key: str) -> list[Any]:
        found = [variant.get(key, []) for variant in self.variants]
        return [each for some in found for each in (some.items() if isinstance(some, dict) else some)]

    def spelled(self, name: str) -> str:
        """With `$` for the base model's prefix, so that classes with and without a head share rows."""
        if not self.base:
            return f"${name}"
        return re.sub(rf"^{re.escape(self.base)}(\.|$)", "$", name) or "-"

    def all(self) -> set[tuple[str, str]]:
        plain = [f"prefix {self.observed['prefix']}"] if self.observed["prefix"] else []
        plain += [*shifted(list(self.spellings())), *self.ties(), *self.parts()]
        return {(row, "") for row in plain} | set(self.lists())

    def spellings(self) -> Iterator[str]:
        endings = dict(self.every("old"))
        yield from (f"ending {old} {new}" for old, new in endings.items())

        def modern(name: str) -> str:
            return next(
                (name.removesuffix(a) + b for a, b in endings.items() if name.endswith(f".{a}")), name
            )

        stored, fusions = self.every("stored"), self.every("fusions")
        members = {
            name.replace("@", "0"): fusion["module"][0] for fusion in fusions for name in fusion["file"]
        }
        # What is spelled the same in file and module says nothing of a member's layer.
        loading = renames.induce({modern(file): name for name, file in stored}, self.names, members)
        inner = {file: renames.apply(loading, file) for file in members}
        files = {file for _, file in stored} | members.keys()
        saving = renames.induce(dict(stored) | {name: file for file, name in inner.items()}, files)
        doubtful_loads = {renames.deciding(loading, n) for n in self.names if renames.apply(loading, n) != n}
        doubtful_saves = {renames.deciding(saving, n) for n in files if renames.apply(saving, n) != n}

        def row(kind: str, file: renames.Keys, module: renames.Keys) -> str:
            return f"{kind} {self.spelled('.'.join(file))} {self.spelled('.'.join(module))}"

        for file, module in loading.items():
            if saving.get(module) == file and file not in doubtful_loads and module not in doubtful_saves:
                del saving[module]
                yield row("rename", file, module)
            else:
                yield row("load?" if file in doubtful_loads else "load", file, module)
        yield from (
            row("save?" if new in doubtful_saves else "save", old, new) for new, old in saving.items()
        )
        older = {old: new for old, new in self.every("prefixed") if old not in files}
        yield from (row("old", *rule) for rule in renames.induce(older, self.names | files).items())
        yield from (self.fusion(fusion, loading) for fusion in fusions)

    def fusion(self, fusion: Observed, loading: renames.Rules) -> str:
        file = [renames.apply(loading, name) for name in fusion["file"]]
        keys = [renames.blank(name) for name in file + fusion["module"]]
        shared = 0
        while len({each[: shared + 1] for each in keys}) == 1 and all(
            len(each) > shared + 1 for each in keys
        ):
            shared += 1
        ends = [".".join(each[shared:]) for each in keys]
        steps = fusion.get("steps")
        if len({"".join(each).count("#") for each in keys}) > 1:
            steps = None
        if steps and steps[0].startswith(("stack", "chain")):
            start, *rest = steps
            joins = [rest.pop(0)] if rest and rest[0].startswith("join") else []
            steps = (
                ["lift", *joins, self.stacking(fusion), *rest] if start == "stack" else [*joins, start, *rest]
            )
        layer = self.spelled(".".join(keys[0][:shared]))
        sides = f"{' '.join(ends[: len(file)])} = {' '.join(ends[len(file) :])}"
        return f"fuse {layer}: {sides} : {', '.join(steps or ['unknown'])}"

    def stacking(self, fusion: Observed) -> str:
        """With the setting that counts the experts, if the model that holds them has just one."""
        holders = sorted((name, path) for name, path, *_ in self.every("parts"))
        paths = [path for name, path in holders if fusion["module"][0].startswith(f"{name}.")]
        numbers = self.variants[0]["numbers"]
        counts = [key for key in numbers if parent(key) == ["", *paths][-1] and re.search(EXPERTS, key)]
        return f"chain? {counts[0]}" if len(counts) == 1 else "chain"

    def ties(self) -> Iterator[str]:
        for variant in self.variants:
            families = collections.defaultdict(list)
            for left_out, kept, owner in variant["ties"]:
                if owner in self.model_type["tying"]:
                    families[blank(left_out), blank(kept), owner or "-"].append((left_out, kept))
            for (left_out, kept, owner), pairs in families.items():
                numbers = [[re.findall(r"(?<=\.)\d+(?=\.)", name) for name in pair] for pair in pairs]
                if all(a == b for a, b in numbers) and left_out.count("#"):
                    yield f"tie {self.spelled(left_out)} {self.spelled(kept)} {owner}"
                elif not left_out.count("#") or len(pairs) == 1:
                    yield from (f"tie {self.spelled(a)} {self.spelled(b)} {owner}" for a, b in pairs)
                elif count := self.count_of_heads(pairs, variant["numbers"]):
                    for a, b in pairs:
                        counted = re.sub(r"(?<=\.)\d+(?=\.)", "@", a, count=1)
                        yield f"tie {self.spelled(counted)} {self.spelled(b)} {owner} {count}"

    @staticmethod
    def count_of_heads(pairs: list[tuple[str, str]], numbers: dict[str, int]) -> str | None:
        """A detector has a head for each layer of its decoder, and perhaps one more. All are tied."""
        most = max(int(re.findall(r"\.(\d+)\.", left_out)[0]) for left_out, _ in pairs)
        return {0: "decoder_layers", 1: "decoder_layers+1"}.get(most + 1 - numbers.get("decoder_layers", -9))

    def parts(self) -> Iterator[str]:
        for name, path, model_type, kind in self.every("parts"):
            if name and model_type:
                task = min(self.tasks.get(kind, ["base"]), key=lambda task: (task != "base", task))
                yield f"part {self.spelled(name)} {path} {model_type} {task}"

    def endings(self, wanted: set[str], others: set[str]) -> set[str]:
        """For each wanted name, the shortest end that no other name has."""
        found = set()
        patterns = {blank(name) for name in wanted}
        rivals = {blank(name) for name in others - wanted}
        ends = {keys[at:] for keys in map(renames.keys_of, rivals) for at in range(len(keys))}
        for pattern in patterns:
            keys = renames.keys_of(pattern)
            starts = [at for at in range(len(keys)) if keys[at:] not in ends and keys[at] != "#"]
            # Nearly every tensor ends in one of these.
            starts = [at for at in starts if keys[at:] not in (("weight",), ("bias",))] or starts
            if starts:
                found.add("*." + ".".join(keys[starts[-1] :]))
            elif pattern not in rivals:
                found.add(self.spelled(pattern))
            else:
                found |= {self.spelled(name) for name in wanted if blank(name) == pattern}
        return found

    def lists(self) -> Iterator[tuple[str, str]]:
        for name in self.names:
            spelled = self.spelled(blank(name))
            yield "roots", spelled.partition(".")[0]
        layers = {parent(name) for name in self.names}
        for kind in LAYERS:
            yield from ((kind, end) for end in self.endings(set(self.every(kind)), layers | self.names))
        tensors = collections.defaultdict(set)
        for kind in ("float16", "bfloat16"):
            tensors[f"not-{kind}"] = set(self.every(kind))
        for name, axis, path in self.every("vocabulary"):
            tensors[f"vocabulary {axis} {path}"].add(name)
        for name, axis in self.every("labels"):
            tensors[f"labels {axis}"].add(name)
        for name, (axis, path) in self.every("turned"):
            tensors[f"swapped {axis} {path}"].add(name)
        for kind, names in tensors.items():
            yield from ((kind, end) for end in self.endings(names, self.names))
        unsaved = {"*." + ".".join(renames.blank(name)[-2:]) for name in self.every("unsaved")}
        patterns = self.names | {blank(name) for name in self.names}
        leftovers = set(self.every("leftovers"))
        unsaved = {pattern for pattern in unsaved if "*." + pattern.rpartition(".")[2] not in leftovers}
        depths = [
            key for key in ("text_config.num_hidden_layers", "num_hidden_layers") if key in self.defaults
        ]
        for pattern in sorted(unsaved | leftovers):
            if layer := re.search(r"\.(\d+)\.\*$", pattern):
                yield from ((f"spare {layer[1]} {key}", pattern) for key in depths[:1])
                continue
            if not any(pattern.strip("*") in f".{name}" for name in patterns):
                yield "ignored", pattern


def order(row: str) -> tuple[int, str]:
    kinds = ("prefix", "part", "ending", "old", "rename", "load", "save", "fuse", "tie", *LISTS)
    return kinds.index(row.split()[0].rstrip("?")), row


def block(name: str, observed: Observed, tasks: dict[str, list[str]]) -> str:
    classes = observed["classes"]
    holders = collections.defaultdict(list)
    for kind, each in sorted(classes.items()):
        for row in Rows(each, observed, tasks).all():
            holders[row].append(kind)
    groups: dict[tuple[str, ...], dict[str, list[str]]] = collections.defaultdict(dict)
    for (start, item), kinds in sorted(holders.items()):
        groups[tuple(kinds)].setdefault(start, []).append(item)
    rows = []
    for kinds_of_group in sorted(groups, key=lambda kinds: (-len(kinds), kinds)):
        is_for_all = len(kinds_of_group) == len(classes)
        rows += [] if is_for_all else [f"for {' '.join(kinds_of_group)}"]
        lines = [" ".join([start, *items]).strip() for start, items in groups[kinds_of_group].items()]
        rows += [line if is_for_all else f"  {line}" for line in sorted(lines, key=order)]
    words = {
        word
        for row in rows
        if re.match(r" *(fuse|tie|swapped|spare)", row)
        for word in re.split("[ ,*+]", row)
    }
    words -= {word for word in words if re.search(EXPERTS, word)}
    head = [f"type {name}"]
    head += [
        " ".join(["class" if each["has_base"] else "bare", kind, *each["tasks"]])
        for kind, each in sorted(classes.items())
    ]
    head += [
        f"tying {path or '-'} {' '.join(how)}".strip() for path, how in sorted(observed["tying"].items())
    ]
    head += [f"default {key} {value}" for key, value in sorted(observed["defaults"].items()) if key in words]
    return "\n".join(head + rows)


def table(version: str, observed: dict[str, Observed]) -> str:
    known = {name: each for name, each in sorted(observed.items()) if each["classes"]}
    tasks = {
        kind: each["tasks"]
        for one in known.values()
        for kind, each in one["classes"].items()
        if each["tasks"]
    }
    title = f"# Observed from transformers {version} by `cargo xtask layouts`. Do not edit."
    return "\n\n".join([title, *(block(name, each, tasks) for name, each in known.items())]) + "\n"
