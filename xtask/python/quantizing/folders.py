"""Our folders must equal llm-compressor's, and transformers must read from them the values that we do."""

import shutil
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from command import Command, Mismatch
from quantizing import compressor

PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = {
    "vocab_size": 96,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "pad_token_id": 0,
}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
ALL = list(compressor.PRESETS)
# Each has a type, further settings, the type of its floats and the schemes to try.
MODELS: list[tuple[str, dict[str, Any], torch.dtype, list[str]]] = [
    ("llama", {"tie_word_embeddings": True}, torch.bfloat16, ALL),
    ("qwen2", {}, torch.float16, ALL),
    ("phi3", {}, torch.float32, ALL),
    ("gpt_neox", {}, torch.bfloat16, ["fp8", "int4"]),
    # transformers cannot read experts in the other schemes.
    ("mixtral", {"num_local_experts": 4}, torch.bfloat16, ["fp8", "int4", "mxfp4"]),
    ("qwen2_moe", EXPERTS | {"shared_expert_intermediate_size": 128}, torch.bfloat16, ["fp8", "int4"]),
]
MIXED = ["--tensor-type", "down_proj=int8", "--tensor-type", r"layers\.0\..*o_proj=keep"]


def load(folder: Path, **options: object) -> Any:
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True, **options
    )
    if any(found.values()):
        raise Mismatch(f"transformers loads {folder} with {found}")
    return model


def check_loading(command: Command, folder: Path) -> None:
    torch.set_grad_enabled(False)
    real = folder.with_name("real")
    command.run("convert", folder, f"{real}/", "--dequantize")
    # It decompresses 4-bit floats to bfloat16, whatever the model computes in.
    theirs = load(folder, dtype=torch.bfloat16 if "fp4" in folder.name else "auto")
    ours, tokens = load(real, dtype=torch.float32), torch.arange(1, 9)[None]
    # The first call decompresses the weights.
    logits, expected = (model(tokens).logits.float() for model in (theirs, ours))
    # Theirs rounds the activations too.
    if not (logits - expected).norm() < 0.2 * expected.norm():
        raise Mismatch(f"transformers computes other logits from {folder}")
    decompressed = theirs.state_dict()
    for name, values in ours.state_dict().items():
        # It rounds each scale and each product to 16 bits.
        if not torch.allclose(decompressed[name].float(), values, rtol=2**-6, atol=1e-7):
            raise Mismatch(f"transformers reads other values for {name} from {folder}")
    shutil.rmtree(real)


def check(command: Command, source: Path, scheme: str, scratch: Path) -> None:
    ours, theirs = scratch / f"{source.name}-{scheme}", scratch / "theirs"
    command.run("convert", source, f"{ours}/", "--quantize", scheme)
    compressor.quantize(source, theirs, scheme, compressor.settings(ours)["ignore"])
    if different := compressor.differences(ours, theirs):
        raise Mismatch(f"{ours} differs from llm-compressor's in {different[:5]}")
    shutil.rmtree(theirs)
    check_loading(command, ours)
    shutil.rmtree(ours)
    print(f"{ours.name}: equal to llm-compressor's, and loaded by transformers")


def check_small(command: Command, scratch: Path) -> None:
    torch.manual_seed(0)
    for model_type, further, dtype, schemes in MODELS:
        config = transformers.AutoConfig.for_model(model_type, **SIZES | further)
        transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(scratch / model_type)
        for scheme in schemes:
            check(command, scratch / model_type, scheme, scratch)
    command.run("convert", scratch / "llama", f"{scratch}/mixed/", "--quantize", "int4", *MIXED)
    check_loading(command, scratch / "mixed")
    for scheme, pattern in [("fp8", "experts=int4"), ("int4", "o_proj=fp8"), ("nvfp4", "experts=mxfp4")]:
        mixed = scratch / f"mixed-{scheme}"
        command.run(
            "convert", scratch / "mixtral", f"{mixed}/", "--quantize", scheme, "--tensor-type", pattern
        )
        check_loading(command, mixed)
    print("types by pattern: loaded by transformers")


def check_published(command: Command, scratch: Path) -> None:
    source = Path(
        huggingface_hub.snapshot_download(PUBLISHED, allow_patterns=["*.json", "model.safetensors"])
    )
    # Its rows of 576 fit no group of 128.
    for scheme in ("fp8", "int8", "int4-g64", "nvfp4", "mxfp4"):
        check(command, source, scheme, scratch)
