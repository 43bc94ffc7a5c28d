"""One small model of each architecture, with random weights."""

import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from transformers.models.auto import modeling_auto

TASKS = (
    *("CAUSAL_LM", "IMAGE_TEXT_TO_TEXT", "MASKED_LM", "SEQ_TO_SEQ_CAUSAL_LM", "SPEECH_SEQ_2_SEQ", "CTC"),
    *("IMAGE_CLASSIFICATION", "OBJECT_DETECTION"),
)
MOST_PARAMETERS = 3_000_000
SIZES = [
    (r"vocab_size", 64),
    (r"(num_hidden|num|n|encoder|decoder|num_decoder|num_encoder)_layers?$|^depth$", 2),
    (r"heads?$", 2),
    (r"experts_per_tok|top_?k$|n_group|topk_group", 1),
    (r"experts$", 2),
    (r"head_dim|d_kv|lora_rank", 16),
    (r"intermediate|ffn|d_ff$|n_inner|mlp_dim", 48),
    (r"hidden_size$|d_model|n_embd|embed_dim$|embedding_size|^dim$|projection_dim", 32),
    (r"position|n_ctx", 64),
    (r"token_(id|index)$", 1),
]

State = dict[str, Any]


class LeftOut(Exception):
    """The producers cannot do this themselves, or it does not apply to the model."""


def class_name(task: str, model_type: str) -> str | None:
    names = getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES").get(model_type)
    return str(names[0]) if isinstance(names, tuple | list) else names


def architectures() -> dict[str, str]:
    """The first class of each model type that has one for any of the tasks."""
    kinds = {kind for task in TASKS for kind in getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES")}
    return {kind: next(filter(None, (class_name(task, kind) for task in TASKS))) for kind in sorted(kinds)}


def shrunk(settings: dict[str, Any]) -> dict[str, Any]:
    small = {}
    for key, value in settings.items():
        if isinstance(value, dict) and key.endswith("config"):
            value = shrunk(value)
        elif type(value) is int:
            value = min([value, *(size for pattern, size in SIZES if re.search(pattern, key))])
        elif isinstance(value, list) and key.endswith("layer_types"):
            value = value[:1] + value[-1:]
        small[key] = value
    return small


def build(name: str, folder: Path) -> None:
    """Leaves the model in `base`, and its state dict in `wanted.safetensors`."""
    kind = getattr(transformers, name)
    config = kind.config_class.from_dict(shrunk(kind.config_class().to_dict()))
    with torch.device("meta"):
        if sum(each.numel() for each in kind(config).state_dict().values()) > MOST_PARAMETERS:
            raise LeftOut
    model = kind(config)
    for parameter in model.parameters():
        parameter.data.normal_()
    model.save_pretrained(folder / "base")
    loaded = kind.from_pretrained(folder / "base")
    if differing(loaded.state_dict(), model.state_dict()):
        raise LeftOut
    save_wanted(loaded.state_dict(), folder)


def save_wanted(state: State, folder: Path) -> None:
    copies = {name: tensor.contiguous().clone() for name, tensor in state.items()}
    safetensors.torch.save_file(copies, folder / "wanted.safetensors")


def wanted(folder: Path) -> State:
    return dict(safetensors.torch.load_file(folder / "wanted.safetensors"))


def differing(got: State, expected: State) -> list[str]:
    return [
        name
        for name, tensor in expected.items()
        if name not in got
        or got[name].shape != tensor.shape
        or not torch.allclose(got[name].float(), tensor.float(), rtol=1e-4, atol=1e-4, equal_nan=True)
    ]
