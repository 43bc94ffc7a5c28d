"""Takes a published model to GGUF and back, and with an adapter to Q4_K_M."""

import re
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import torch
import transformers

import llama_converter
import llama_programs
import noise
from command import Command, Mismatch
from llama import comparing, families

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MIXTURE = "Q4_K_M"
CONTEXT, CHUNKS = 256, 16


def download() -> Path:
    return Path(huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))


def _check_plain(command: Command, scratch: Path) -> None:
    folder, ours, theirs, back = download(), scratch / "ours.gguf", scratch / "theirs.gguf", scratch / "back"
    command.run("convert", folder, ours)
    llama_converter.convert(folder, theirs)
    print(f"{MODEL}: {comparing.require_same(ours, theirs)}")
    command.run("convert", theirs, f"{back}/", "--dequantize", "--dtype", "bfloat16")
    for other in (ours, theirs, back):
        command.run("diff", folder, other)
    families.require_loading(back)
    # The class that the folder names would replace its pre-tokenizer in transformers 5.
    families.check_tokens(transformers.PreTrainedTokenizerFast.from_pretrained(folder), ours, back)
    print(f"{MODEL}: llama.cpp gives its tokens, and the way back its tokens and its weights")
    ours.unlink()
    theirs.unlink()


def _perplexity(model: Path, text: Path) -> float:
    sizes = ("-c", str(CONTEXT), "-b", str(CONTEXT), "--chunks", str(CHUNKS))
    printed = llama_programs.run("llama-perplexity", "-m", model, "-f", text, *sizes)
    return float(re.findall(r"\[\d+\]([\d.]+)", printed)[-1])


def _check_tuned(command: Command, scratch: Path) -> None:
    noise.seed(0)
    base = transformers.AutoModelForCausalLM.from_pretrained(download(), dtype=torch.float32)
    tuned: Any = peft.get_peft_model(base, peft.LoraConfig(r=8, target_modules="all-linear"))
    for name, values in tuned.named_parameters():
        if "lora_B" in name:
            values.data = noise.tensor(*values.shape) * 0.05
    tuned.save_pretrained(adapter := scratch / "adapter")
    ours, wide, theirs = (scratch / f"{name}.gguf" for name in ("tuned", "wide", "reference"))
    command.run("convert", download(), ours, "--lora", adapter, "--quantize", MIXTURE)

    # In float32, so that both quantize the same values.
    tuned.merge_and_unload().save_pretrained(merged := scratch / "merged")
    transformers.PreTrainedTokenizerFast.from_pretrained(download()).save_pretrained(merged)
    llama_converter.convert(merged, wide, "F32")
    llama_programs.run("llama-quantize", wide, theirs, MIXTURE)
    # Any English will do, and this one stays as it is.
    root = Path(__file__).parents[3]
    (text := scratch / "text").write_text(2 * " ".join((root / "LICENSE-APACHE").read_text().split()))
    found, expected = _perplexity(ours, text), _perplexity(theirs, text)
    print(f"{MODEL} with an adapter in {MIXTURE}: perplexity {found:.4f}, and llama.cpp's own {expected:.4f}")
    if not found < 1.005 * expected:
        raise Mismatch("the perplexity is over 0.5% above that of llama.cpp's own result")


def check(command: Command, scratch: Path) -> None:
    _check_plain(command, scratch)
    _check_tuned(command, scratch)
