"""Finds the model classes of transformers, and builds them in small on the meta device."""

import collections
import contextlib
import copy
import importlib
import pkgutil
import re
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
import transformers
from transformers.models.auto import configuration_auto, modeling_auto

Settings = dict[str, Any]

# No other axis of a small model has these lengths, so an axis that has one follows that setting.
LABELS = 13
DEPTH = 4
DEPTHS = r"(num_hidden|num|n|encoder|decoder|num_decoder|num_encoder)_layers?$|^depth$"
SIZES = [
    (r"first_k_dense|num_dense_layers|moe_layer_start", 1),
    (r"(key_value|kv|key)_heads?$", 2),
    (r"heads?$", 4),
    (r"experts_per_tok|top_?k$|moe_k$|n_group|topk_group", 1),
    (r"experts$|num_routed", 4),
    (r"head_dim|d_kv|lora_rank", 16),
    (r"intermediate|ffn|d_ff$|n_inner|mlp_dim", 40),
    (r"hidden_size$|d_model|n_embd|embed_dim$|embedding_size|^dim$|projection_dim", 96),
]

# These classes have no default settings, since they are only pairs of other models.
PAIRS = {
    "encoder-decoder": {"encoder": "bert", "decoder": "bert"},
    "speech-encoder-decoder": {"encoder": "wav2vec2", "decoder": "bert"},
    "vision-encoder-decoder": {"encoder": "vit", "decoder": "bert"},
    "vision-text-dual-encoder": {"vision_config": "vit", "text_config": "bert"},
    "musicgen": {"text_encoder": "t5", "audio_encoder": "encodec", "decoder": "musicgen_decoder"},
    "musicgen_melody": {
        "text_encoder": "t5",
        "audio_encoder": "encodec",
        "decoder": "musicgen_melody_decoder",
    },
}


# What some defaults leave open although the model cannot do without it.
GAPS: Settings = {
    **dict.fromkeys(("head_dim", "prediction_length", "expert_intermediate_size"), 16),
    **dict.fromkeys(("n_routed_experts", "num_experts", "num_local_experts"), 4),
    **dict.fromkeys(("n_shared_experts", "num_experts_per_tok", "top_k_experts"), 1),
    "moe_intermediate_size": 40,
    "num_key_value_heads": 2,
    "pad_token_id": 0,
    "vocab_size": 50,
    "vocabulary_map": {"<image>": 1},
}
NGRAMS: Settings = {
    "ple_layer_ids": [1],
    "ngram_vocab_size_base": 20,
    "split_ngram_parts": 2,
    "eos_token_id": 0,
}
INDEXED: Settings = {
    **NGRAMS,
    **{f"indexer_{key}": 1 for key in ("n_heads", "kv_heads", "budget", "compress_ratio")},
    "indexer_head_dim": 256,
}
NEEDS: dict[str, Settings] = {
    "granite4_vision": {
        "deepstack_layer_map": [[1, 1]],
        "spatial_target_layers": [1],
        "downsample_rate": "4/8",
    },
    "beit": {"out_indices": [1, 2, 3, 4], "out_features": None},
    "dbrx": {"attn_config.rope_theta": 10000.0},
    "deepseek_ocr2": {"text_config.mlp_layer_types": ["dense", *["sparse"] * 31]},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", *["sparse"] * 31]},
    "hunyuan_v1_moe": {"num_experts": 4},
    "inkling_mm_model": {"text_config.mlp_layer_types": ["dense", "sparse"]},
    "minimax_m3_vl": {"text_config.layer_types": ["indexed_attention", "full_attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 16},
    "moonshine_streaming": {"num_key_value_heads": 8},
    "qwen3_omni_moe": {
        "talker_config.text_config.shared_expert_intermediate_size": 40,
        "talker_config.spatial_merge_size": 2,
    },
    "qwen3_omni_moe_talker_text": {"shared_expert_intermediate_size": 40},
    "qwen4_exp": {f"text_config.{key}": value for key, value in INDEXED.items()},
    "qwen4_exp_text": INDEXED,
    "qwen4_moe": {f"text_config.{key}": value for key, value in NGRAMS.items()},
    "qwen4_moe_text": NGRAMS,
}


def packages() -> list[str]:
    return sorted(each.name for each in pkgutil.iter_modules(transformers.models.__path__) if each.ispkg)


def classes_of(package: str) -> dict[str, list[Any]]:
    """The public model classes in one package of `transformers.models`, by model type."""
    found = collections.defaultdict(list)
    path = [f"{transformers.models.__path__[0]}/{package}"]
    for file in sorted(each.name for each in pkgutil.iter_modules(path) if each.name.startswith("modeling_")):
        with contextlib.suppress(ImportError):
            module = importlib.import_module(f"transformers.models.{package}.{file}")
            for name in sorted(getattr(module, "__all__", [])):
                kind: Any = getattr(module, name, None)
                is_model = isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)
                if is_model and not re.search("Pre[Tt]rained", name):
                    found[getattr(kind.config_class, "model_type", "")].append(kind)
    found.pop("", None)
    # Some types have only settings of their own, and borrow the classes of another.
    for name, mapping in sorted(vars(modeling_auto).items()):
        for model_type, borrowed in mapping.items() if re.fullmatch(r"MODEL_.*MAPPING_NAMES", name) else ():
            if (
                isinstance(borrowed, str)
                and configuration_auto.model_type_to_module_name(model_type) == package
            ):
                with contextlib.suppress(ImportError, AttributeError):
                    kind = getattr(transformers, borrowed)
                    if kind not in found[model_type]:
                        found[model_type].append(kind)
    return found


def tasks() -> dict[str, list[str]]:
    """For each class, the auto classes that choose it."""
    found: dict[str, list[str]] = collections.defaultdict(list)
    for name, mapping in sorted(vars(modeling_auto).items()):
        if match := re.fullmatch(r"MODEL_(?:FOR_(.*)_)?MAPPING_NAMES", name):
            task = (match[1] or "base").lower().replace("_", "-")
            for classes in mapping.values():
                for each in [classes] if isinstance(classes, str) else classes:
                    if task not in found[each]:
                        found[each].append(task)
    return found


def default_settings(config_class: Any) -> Settings:
    parts = PAIRS.get(config_class.model_type, {})
    given = {key: transformers.AutoConfig.for_model(kind).to_dict() for key, kind in parts.items()}
    try:
        settings: Settings = config_class(**given).to_dict()
    except Exception:
        # The default backbone is on the Hub.
        settings = config_class(backbone_config=resnet()).to_dict()
    flat, needs = dict(each_setting(settings)), dict(NEEDS.get(config_class.model_type, {}))
    # A list with a kind for each layer starts as given, and goes on as by default.
    for path, kinds in needs.items():
        if path.endswith("layer_types") and flat.get(path):
            needs[path] = [*kinds, *flat[path][len(kinds) :]]
    return changed(without_timm(settings), needs)


def resnet() -> Settings:
    return dict(transformers.ResNetConfig(out_indices=[2, 3, 4], depths=[2, 2, 2, 2]).to_dict())


def without_timm(settings: Settings) -> Settings:
    backbone = settings.get("backbone_config")
    if isinstance(backbone, dict) and backbone.get("model_type") == "timm_backbone":
        return settings | {"backbone_config": resnet()}
    return settings


def each_setting(settings: Settings, path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and (key.endswith("config") or "model_type" in value):
            yield from each_setting(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def changed(settings: Settings, changes: Settings) -> Settings:
    """`changes` goes by paths, such as `text_config.vocab_size`."""
    settings = copy.deepcopy(settings)
    for path, value in changes.items():
        *parents, key = path.split(".")
        holder = settings
        for parent in parents:
            holder = holder[parent]
        holder[key] = value
    return settings


def last(path: str) -> str:
    return path.rpartition(".")[2]


def narrower(settings: Settings) -> Settings:
    changes: Settings = {}
    for path, value in each_setting(settings):
        size = next((size for pattern, size in SIZES if re.search(pattern, last(path))), 0)
        if size and type(value) is int:
            changes[path] = min(value, size)
        elif size and isinstance(value, list) and re.search("intermediate|experts|routed", path):
            changes[path] = [min(each, size) for each in value]
    return changes


def shallower(settings: Settings) -> Settings:
    """Keeps a few layers, among them one of each kind where a list gives the kinds."""
    flat = dict(each_setting(settings))
    changes: Settings = {}
    for path, depth in flat.items():
        if type(depth) is int and depth > DEPTH and re.search(DEPTHS, last(path)):
            parent = path.rpartition(".")[0]
            lists = {
                key: value
                for key, value in flat.items()
                if key.rpartition(".")[0] == parent and isinstance(value, list) and len(value) == depth
            }
            firsts = {repr([kinds[at] for kinds in lists.values()]): at for at in reversed(range(depth))}
            kept = sorted(list(dict.fromkeys([*sorted(firsts.values()), depth - 1, *range(depth)]))[:DEPTH])
            changes[path] = DEPTH
            changes |= {key: [kinds[at] for at in kept] for key, kinds in lists.items()}
        elif last(path) == "depths" and isinstance(depth, list):
            changes[path] = [min(each, 2) if type(each) is int else each for each in depth]
    return changes


def telling(settings: Settings) -> Settings:
    """Gives each vocabulary, and the labels, a size of its own."""
    sizes = [
        (path, value)
        for path, value in each_setting(settings)
        if type(value) is int and value > 0 and "vocab_size" in last(path) and last(path) != "type_vocab_size"
    ]
    changes: Settings = {path: value + 101 + 10 * at for at, (path, value) in enumerate(sizes)}
    labels = {number: str(number) for number in range(LABELS)}
    return changes | {"id2label": labels, "label2id": None}


def attempts(settings: Settings) -> Iterator[Settings]:
    """From the cheapest settings to the default ones, since a model may refuse any change."""
    gaps = {
        path: GAPS[last(path)]
        for path, value in each_setting(settings)
        if value is None and last(path) in GAPS
    }
    for start in [settings, changed(settings, gaps)][: 2 if gaps else 1]:
        narrow, shallow, marks = narrower(start), shallower(start), telling(start)
        experts = {
            path: size for path, size in narrow.items() if re.search("expert|intermediate|group", path)
        }
        for changes in (narrow | shallow, experts | shallow, narrow, experts, shallow, {}):
            yield changed(start, changes | marks)
    for flag, value in (("is_decoder", True), ("is_encoder_decoder", False)):
        yield changed(settings, shallower(settings) | telling(settings) | {flag: value})
    yield changed(settings, narrower(settings) | shallower(settings))
    yield settings


def config_class_of(kind: Any, model_type: str) -> Any:
    is_own = getattr(kind.config_class, "model_type", None) == model_type
    return kind.config_class if is_own else configuration_auto.CONFIG_MAPPING[model_type]


def model_or_stand_in(config: Any, _make: Any = transformers.AutoModel.from_config, **options: Any) -> Any:
    """A tower from timm keeps its names, so a single layer can stand in for it."""
    if hasattr(config, "architecture") and hasattr(config, "do_pooling"):
        return torch.nn.ModuleDict({"timm_model": torch.nn.Linear(1, 1)})
    return _make(config, **options)


def build(kind: Any, config_class: Any, settings: Settings) -> Any:
    """In bfloat16, so that what a model makes in float32 stands out."""
    config = config_class.from_dict(copy.deepcopy(settings))
    torch.set_default_dtype(torch.bfloat16)
    try:
        with (
            torch.device("meta"),
            mock.patch.object(transformers.AutoModel, "from_config", model_or_stand_in),
        ):
            return kind(config)
    finally:
        torch.set_default_dtype(torch.float32)


def submodels(model: Any) -> Iterator[tuple[str, str, Any]]:
    """The model and each within it: its name, the path of its settings, and itself."""
    paths = {id(model.config): ""}

    def walk(config: Any, path: str) -> None:
        for key, value in vars(config).items():
            if isinstance(value, transformers.PreTrainedConfig) and id(value) not in paths:
                paths[id(value)] = path + key
                walk(value, f"{path}{key}.")

    walk(model.config, "")
    by_type = collections.defaultdict(list)
    for path, value in each_setting(model.config.to_dict()):
        if last(path) == "model_type":
            by_type[value].append(path.rpartition(".")[0])
    for name, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, transformers.PreTrainedModel):
            # A model may have been given a copy of its settings.
            yield name, paths.get(id(module.config), (by_type[module.config.model_type] or [""])[0]), module
