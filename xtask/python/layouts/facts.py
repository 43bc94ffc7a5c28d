"""Watches what a model ties, transposes, keeps in float32 and passes over, and what its layers are for."""

import contextlib
import itertools
import re
import types
from typing import Any

import torch
import transformers
from transformers import core_model_loading

from layouts import models
from layouts.models import Settings

TIE = "tie_word_embeddings"

# What published files hold beside the model. Each is kept only where loading is seen to pass over it.
LEFTOVERS = [
    "*.rotary_emb.inv_freq",
    "*.position_ids",
    "*.attn.bias",
    "*.attn.masked_bias",
    "*.attn.causal_mask",
    "*.attention.bias",
    "*.attention.masked_bias",
    "*.crossattention.bias",
    "*.relative_position_index",
    "*.decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight",
    "*.pooler.dense.weight",
    "*.pooler.dense.bias",
    "*.encoder.version",
    "*.decoder.version",
    "final_logits_bias",
    "mtp.*",
    "model.mtp.*",
    "model.mtp_layers.*",
]


def layers(model: Any) -> dict[str, list[str]]:
    """The names of the layers of each kind."""
    found: dict[str, list[str]] = {kind: [] for kind in ("transposed", "embedding", "head", "router", "norm")}
    head = None
    with contextlib.suppress(Exception):
        head = model.get_output_embeddings()
    experts = [name for name, _ in model.named_modules() if models.last(name) == "experts"]
    mixtures = {name.rpartition(".")[0] for name in experts}
    for name, module in model.named_modules(remove_duplicate=False):
        own = [each.ndim for each in module.parameters(recurse=False)]
        if not own:
            continue
        # Stacked experts say so themselves.
        if isinstance(module, transformers.pytorch_utils.Conv1D) or getattr(module, "is_transposed", False):
            found["transposed"].append(name)
        beside = re.fullmatch(r"(.*?)\.(gate|router)(\..*)?", name)
        if isinstance(module, torch.nn.Embedding):
            found["embedding"].append(name)
        elif module is head or getattr(module, "out_features", 0) in (models.LABELS, models.LABELS + 1):
            found["head"].append(name)
        elif "Norm" in type(module).__name__:
            found["norm"].append(name)
        elif 2 in own and ("Router" in type(module).__name__ or (beside and beside[1] in mixtures)):
            found["router"].append(name)
    return found


def sized(model: Any, state: dict[str, Any], settings: Settings) -> dict[str, list[list[Any]]]:
    """The axes that are as long as a vocabulary, and those that are as long as the labels."""
    text = text_path(model.config)
    sizes = sorted(
        (path.rpartition(".")[0] != text, path, value)
        for path, value in models.each_setting(model.config.to_dict())
        if path in models.telling(settings) and type(value) is int
    )
    found: dict[str, list[list[Any]]] = {"vocabulary": [], "labels": []}
    for name, tensor in state.items():
        for axis, length in enumerate(tensor.shape):
            if path := next((path for _, path, value in sizes if value == length), None):
                found["vocabulary"].append([name, axis, path])
                break
            if length == models.LABELS == len(model.config.id2label or ()):
                found["labels"].append([name, axis])
                break
    return found


def text_path(config: Any) -> str:
    with contextlib.suppress(Exception):
        text = config.get_text_config()
        return next((key for key, value in vars(config).items() if value is text), "")
    return ""


def in_float32(model: Any, state: dict[str, Any]) -> dict[str, list[str]]:
    """The tensors that loading leaves in float32 when it is asked for each narrower type."""
    found = {}
    for label, dtype in (("float16", torch.float16), ("bfloat16", torch.bfloat16)):
        plan = list(model._get_dtype_plan(dtype))
        planned = core_model_loading.build_glob_alternation(plan)[0] if plan else None
        found[label] = [
            name
            for name, tensor in state.items()
            if tensor.dtype == torch.float32
            or (tensor.is_floating_point() and planned and planned.search(name))
        ]
    return found


def ties(model: Any, state: dict[str, Any]) -> list[list[str]]:
    """Each name that is left out when saving, the one that is kept, and the settings that decide."""
    found = []
    for prefix, path, module in models.submodels(model):
        with contextlib.suppress(Exception):
            before = getattr(module.config, TIE, False)
            setattr(module.config, TIE, True)
            pairs = module.get_expanded_tied_weights_keys(all_submodels=False)
            setattr(module.config, TIE, before)
            for pair in pairs.items():
                names = [f"{prefix}.{name}".lstrip(".") for name in pair]
                if all(name in state for name in names):
                    found.append([*names, path])
    return found


def tying(config_class: Any, settings: Settings, path: str) -> list[str]:
    """Whether the settings at `path` tie, if the key is absent, true or false: at the root, and in a part."""
    part = path or text_path(config_class.from_dict(models.changed(settings, {})))
    paths = [TIE] + ([f"{part}.{TIE}"] if part else [])
    answers = ""
    for values in itertools.product((None, True, False), repeat=len(paths)):
        given = models.changed(settings, dict(zip(paths, values, strict=True)))
        for each, value in zip(paths, values, strict=True):
            if value is None:
                holder = given
                for key in each.split(".")[:-1]:
                    holder = holder[key]
                del holder[TIE]
        is_tied = False
        with contextlib.suppress(Exception):
            config = config_class.from_dict(given)
            for key in filter(None, path.split(".")):
                config = getattr(config, key)
            is_tied = getattr(config, TIE, False)
        answers += "y" if is_tied else "n"
    return [answers, part]


def passed_over(model: Any, state: dict[str, Any]) -> dict[str, list[str]]:
    probes = {pattern.replace("*", "x.0"): pattern for pattern in LEFTOVERS}
    # Layers after the last one predict further tokens in some published files.
    stack = next((m[1] for name in state if (m := re.match(r"((?:\w+\.){1,2}layers)\.0\.", name))), None)
    probes |= {f"{stack}.{at}.x": f"{stack}.{at}.*" for at in range(10, 100) if stack}
    report = types.SimpleNamespace(missing_keys=set(), unexpected_keys=set(probes))
    model._adjust_missing_and_unexpected_keys(report)
    return {
        "leftovers": [pattern for name, pattern in probes.items() if name not in report.unexpected_keys],
        "unsaved": [name for name, _ in model.named_buffers(remove_duplicate=False) if name not in state],
    }


def parts(model: Any) -> list[list[str]]:
    """The models within, whose type a file's settings may choose: name, settings, type and class."""
    found: list[list[str]] = []
    for name, path, module in models.submodels(model):
        if path and not any(name.startswith(f"{outer[0]}.") and path == outer[1] for outer in found):
            found.append([name, path, module.config.model_type, type(module).__name__])
    return found


def observe(model: Any, state: dict[str, Any], settings: Settings) -> dict[str, Any]:
    return {
        **layers(model),
        **sized(model, state, settings),
        **in_float32(model, state),
        **passed_over(model, state),
        "ties": ties(model, state),
        "parts": parts(model),
    }
