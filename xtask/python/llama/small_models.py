"""A small model of each family, with random weights."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import torch
import transformers

from llama import small_tokenizers as make
from noise import scramble

transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()


@dataclasses.dataclass
class Case:
    name: str
    class_name: str
    tokenizer: make.Maker
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    is_older: bool = False
    """Its rope is spelled as in transformers 4."""
    differing: tuple[str, ...] = ()
    """The ends of the keys in which the converter would give a wrong model."""

    @property
    def words(self) -> str | None:
        names: dict[make.Maker, str] = {make.llama3: "llama-bpe", make.qwen: "qwen2"}
        return names.get(self.tokenizer)


def cases(head: int) -> list[Case]:
    """`head` is the model's width over its four heads."""
    original = "original_max_position_embeddings"
    llama3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    llama3 = {
        "rope_parameters": llama3 | {original: 8192, "rope_theta": 5e5},
        "max_position_embeddings": 65536,
    }
    yarn = {"rope_type": "yarn", "factor": 4.0, original: 512, "rope_theta": 1e6}
    linear = {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6}
    by_kind = {"full_attention": linear, "sliding_attention": {"rope_type": "default", "rope_theta": 2e4}}
    pairs = range(max(head // 4, 1))
    factors = {
        "long_factor": [2.0 + pair for pair in pairs],
        "short_factor": [1 + pair / 4 for pair in pairs],
    }
    long_rope = {"rope_parameters": {"rope_type": "longrope", **factors}, original: 512}
    rotated = {"partial_rotary_factor": 2 * len(pairs) / head}
    experts = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 2 * head}
    gemma = {"head_dim": 2 * head, "query_pre_attn_scalar": 2 * head, "sliding_window": 8}
    tied = {"tie_word_embeddings": True}
    return [
        Case("llama2", "LlamaForCausalLM", make.llama2, {"attention_bias": True, "mlp_bias": True}),
        Case(
            "llama3", "LlamaForCausalLM", make.llama3, llama3 | tied | {"head_dim": 4 * head}, is_older=True
        ),
        Case(
            "mistral",
            "MistralForCausalLM",
            make.llama2_without_pieces,
            {"rope_parameters": linear},
            differing=("scores", "tokens", "token_type"),
        ),
        Case("mixtral", "MixtralForCausalLM", make.llama2, {"num_local_experts": 3}),
        Case("qwen2", "Qwen2ForCausalLM", make.qwen, tied | {"rope_parameters": yarn}, is_older=True),
        Case(
            "qwen2-moe",
            "Qwen2MoeForCausalLM",
            make.qwen,
            experts | {"shared_expert_intermediate_size": 6 * head, "rope_parameters": yarn},
        ),
        Case(
            "qwen3",
            "Qwen3ForCausalLM",
            make.qwen,
            {"head_dim": 2 * head, "rope_parameters": yarn | {"attention_factor": 1.5}},
            differing=("scaling.attn_factor",),
        ),
        Case("qwen3-moe", "Qwen3MoeForCausalLM", make.qwen, experts | {"norm_topk_prob": True}),
        Case("gemma2", "Gemma2ForCausalLM", make.gemma, gemma),
        Case(
            "gemma3",
            "Gemma3ForCausalLM",
            make.gemma,
            gemma | {"rope_parameters": by_kind, "layer_types": ["sliding_attention", "full_attention"]},
            differing=("sliding_window_pattern",),
        ),
        Case("gemma3-vision", "Gemma3ForConditionalGeneration", make.gemma, gemma | {"num_hidden_layers": 6}),
        Case("phi3", "Phi3ForCausalLM", make.phi3, long_rope | rotated, is_older=True),
    ]


def save(case: Case, folder: Path, head: int, tokens: int) -> None:
    folder.mkdir()
    case.tokenizer(folder, tokens)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    settings = {
        "hidden_size": 4 * head,
        "intermediate_size": 4 * head + head // 2 * 4,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        # Published models have spare rows too.
        "vocab_size": len(tokenizer) + (0 if case.tokenizer is make.llama2_without_pieces else 3),
        **{f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ("bos", "eos", "pad")},
        **json.loads(json.dumps(case.settings)),
    }
    kind = getattr(transformers, case.class_name)
    if "vision_config" in kind.config_class.sub_configs:
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        vision = sizes | {"image_size": 4, "patch_size": 2}
        settings = {"text_config": settings, "vision_config": vision, "mm_tokens_per_image": 1}
    model: Any = scramble(kind(kind.config_class(**settings)))
    model.generation_config.update(do_sample=True, top_k=20, temperature=0.7)
    model.to(torch.bfloat16).save_pretrained(folder)
    if case.is_older:
        config = json.loads((folder / "config.json").read_text())
        scaling = config["rope_scaling"] = config.pop("rope_parameters")
        config["rope_theta"] = scaling.pop("rope_theta")
        (folder / "config.json").write_text(json.dumps(config, indent=2))
